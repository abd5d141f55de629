package serializer

import (
	"slices"
	"strings"
	"time"
)

// abbreviated has the zone abbreviations in use today, by the minutes east of UTC that PHP gives them.
// Those hold in any season, where the zones named CET, EET, MET and WET have a summer time.
var abbreviated = map[int][]string{
	-660: {"SST"}, -600: {"HST"}, -570: {"HDT"}, -540: {"AKST"}, -480: {"PST", "AKDT"}, -420: {"MST", "PDT"},
	-360: {"CST", "MDT"}, -300: {"EST", "CDT"}, -240: {"AST", "EDT"}, -210: {"NST"}, -180: {"ADT"}, -150: {"NDT"},
	0: {"Z", "UTC", "GMT", "WET"}, 60: {"CET", "MET", "WAT", "WEST", "BST"}, 120: {"EET", "CAT", "SAST", "IST", "CEST", "MEST"},
	180: {"EAT", "MSK", "EEST", "IDT"}, 300: {"PKT"}, 420: {"WIB"}, 480: {"HKT", "WITA", "AWST"}, 510: {"KST"}, 540: {"JST", "WIT"},
	570: {"ACST"}, 600: {"AEST", "CHST"}, 630: {"ACDT"}, 660: {"AEDT"}, 720: {"NZST"}, 780: {"NZDT"},
}

// dateTime returns a DateTime, or an object of a class that extends it, in RFC 3339.
func (v *value) dateTime() (string, bool) {
	if v.kind != 'O' || len(v.fields) < 3 || v.field("timezone_type").kind != 'i' {
		return "", false
	}
	zone, err := location(v.field("timezone_type").text, v.field("timezone").text)
	if err != nil {
		return "", false
	}
	at, err := time.ParseInLocation(time.DateTime, v.field("date").text, zone)
	return at.Format("2006-01-02T15:04:05.999999-07:00"), err == nil
}

func location(form, name string) (*time.Location, error) {
	if strings.HasPrefix(name, "+") || strings.HasPrefix(name, "-") {
		at, err := time.Parse("-07:00", name)
		_, offset := at.Zone()
		return time.FixedZone("", offset), err
	}
	const abbreviation = "2"
	if form == abbreviation {
		for minutes, names := range abbreviated {
			if slices.Contains(names, name) {
				return time.FixedZone("", minutes*60), nil
			}
		}
	}
	return time.LoadLocation(name)
}
