package sqlqueue_test

import (
	"slices"
	"testing"

	"github.com/messenger/messenger/transport/sqlqueue"
)

// The trigger stands for another worker that supersedes a row between a claim's commit and its read.
func TestRowLostBeforeItIsReadOpensNoLaterQueue(t *testing.T) {
	eachRig(t, sqlqueue.Options{}, func(r *rig) {
		const (
			when   = `CREATE TRIGGER lose AFTER UPDATE ON messenger_messages FOR EACH ROW WHEN (new.body = 'lost') `
			remove = `BEGIN DELETE FROM messenger_messages WHERE id = new.id;`
		)
		if r.store.IsSQLite() {
			r.exec(when + remove + ` END`)
		} else {
			r.exec(`CREATE FUNCTION lose() RETURNS trigger LANGUAGE plpgsql AS $$` + remove + ` RETURN NULL; END $$`)
			r.exec(when + `EXECUTE FUNCTION lose()`)
		}
		r.send(note("lost"), note("1"), note("2"), noteTo("low", "low"))
		h := r.frozen("q", "low")
		claimed, err := h.Claim(r.Context(), h.upTo(2))
		if got := bodiesOf(claimed.Deliveries); err != nil || !slices.Equal(got, []string{"1"}) || claimed.Again == 0 {
			r.Fatalf("claimed %q, to go on in %v, with the error %v", got, claimed.Again, err)
		}
		h.take("2", "low")
	})
}
