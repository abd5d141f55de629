package serializer

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/messenger/messenger/transport"
)

// The headers of the stamps that tell a message's past. Each is a JSON array, oldest first.
const (
	stampPrefix     = "X-Message-Stamp-"
	symfonyStamps   = `Symfony\Component\Messenger\Stamp\`
	redeliveryStamp = stampPrefix + symfonyStamps + "RedeliveryStamp"
	errorStamp      = stampPrefix + symfonyStamps + "ErrorDetailsStamp"
	failureStamp    = stampPrefix + symfonyStamps + "SentToFailureTransportStamp"

	// maxStamps is how many of one class Symfony keeps: the first and the newest.
	maxStamps = 10
)

type redelivery struct {
	RetryCount    int    `json:"retryCount"`
	RedeliveredAt string `json:"redeliveredAt"`
}

type errorDetails struct {
	ExceptionMessage string `json:"exceptionMessage"`
}

type sentToFailure struct {
	OriginalReceiverName string `json:"originalReceiverName"`
}

// A past is the latest of each of those stamps.
type past struct {
	redelivery
	errorDetails
	sentToFailure
}

func pastOf(headers map[string]string) (p past, err error) {
	if p.redelivery, err = lastStamp[redelivery](headers, redeliveryStamp); err != nil {
		return past{}, err
	}
	if p.errorDetails, err = lastStamp[errorDetails](headers, errorStamp); err != nil {
		return past{}, err
	}
	p.sentToFailure, err = lastStamp[sentToFailure](headers, failureStamp)
	return p, err
}

func lastStamp[S any](headers map[string]string, name string) (last S, err error) {
	text, ok := headers[name]
	if !ok {
		return last, nil
	}
	var all []S
	if err := json.Unmarshal([]byte(text), &all); err != nil {
		return last, fmt.Errorf("the header %s is not a list of such stamps: %w", name, err)
	}
	if len(all) > 0 {
		last = all[len(all)-1]
	}
	return last, nil
}

func (p past) record() transport.Record {
	r := transport.Record{Origin: p.OriginalReceiverName, Failures: max(p.RetryCount, 0)}
	if p.ExceptionMessage != "" {
		at, _ := time.Parse(time.RFC3339, p.RedeliveredAt) // Symfony makes it optional
		r.History = r.History.With(transport.Attempt{At: at, Host: "php", Error: p.ExceptionMessage})
	}
	return r
}

// stamp adds what Symfony's own worker would have added on the way to this record.
func stamp(headers map[string]string, record transport.Record) past {
	was, _ := pastOf(headers) // a list that cannot be read starts afresh
	now, last := was, record.History.Last()

	if last.Error != "" && last.Error != was.record().History.Last().Error {
		now.ExceptionMessage = last.Error
		appendStamp(headers, errorStamp, struct {
			errorDetails
			Class string `json:"exceptionClass"`
			Code  int    `json:"exceptionCode"`
		}{now.errorDetails, "RuntimeException", 0})
	}

	now.OriginalReceiverName, now.RetryCount = record.Origin, record.Failures
	switch {
	case record.Origin == "":
		delete(headers, failureStamp)
	case was.OriginalReceiverName == "": // the failure transport counts from nothing
		appendStamp(headers, failureStamp, now.sentToFailure)
		now.RetryCount = 0
	}
	if now.RetryCount != was.RetryCount || now.sentToFailure != was.sentToFailure {
		now.RedeliveredAt = time.Now().UTC().Format("2006-01-02T15:04:05-07:00")
		appendStamp(headers, redeliveryStamp, now.redelivery)
	}
	return now
}

func appendStamp[S any](headers map[string]string, name string, stamp S) {
	var all []json.RawMessage
	if json.Unmarshal([]byte(headers[name]), &all) != nil {
		all = nil
	}
	all = append(all, json.RawMessage(marshal(stamp)))
	if extra := len(all) - maxStamps; extra > 0 {
		all = slices.Delete(all, 1, 1+extra)
	}
	headers[name] = marshal(all)
}
