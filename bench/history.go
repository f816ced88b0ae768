package main

import (
	"fmt"
	"time"

	"go.temporal.io/api/enums/v1"
	temporalhistory "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// history measures what Temporal keeps of a batch with one subscriber.
func history(l *lab) {
	s := l.site()
	p := s.loaded(newWork(20_000))
	temporal := s.dialTemporal()
	measure := func(name string, work func()) (batches int) {
		since, before := time.Now(), s.usageSince(usage{})
		work()
		s.wait()
		l.sleep(1500 * time.Millisecond) // Temporal's index lags
		cost := s.historySince(temporal, since)
		l.require(cost.batches > 0, "Temporal lists no batch")
		l.report(name, "%s bytes of history a batch (%s as JSON) in %d events; %.0f ms of Temporal's processor time",
			grouped(cost.bytes/cost.batches), grouped(cost.jsonBytes/cost.batches), cost.events/cost.batches,
			1000*s.usageSince(before).temporal/float64(cost.batches))
		return cost.batches
	}
	measure("15,000 changes at once", func() { p.source.exec("UPDATE student SET grade = grade + 1 WHERE id <= 15000") })

	span := max(l.span(30*time.Second), time.Second)
	batches := measure("a trickle of 50 changes/s", func() {
		for start := time.Now(); time.Since(start) < span; l.sleep(20 * time.Millisecond) {
			p.source.exec(p.insert(p.rows+1, p.rows+1))
			p.rows++
		}
	})
	l.report("batches under that trickle", "%.1f a second", float64(batches)/span.Seconds())
	p.requireEqual()
}

func (s *site) dialTemporal() client.Client {
	temporal, err := client.NewLazyClient(client.Options{HostPort: s.tidings.Temporal.Address})
	s.check(err)
	s.Cleanup(temporal.Close)
	return temporal
}

// historyCost adds up the Batch, Apply and ApplyGroup workflows of some time.
type historyCost struct{ workflows, batches, events, bytes, jsonBytes int }

func (s *site) historySince(temporal client.Client, since time.Time) (cost historyCost) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("WorkflowType IN ('Batch', 'Apply', 'ApplyGroup') AND StartTime >= '%s'", since.Format(time.RFC3339Nano)),
	}
	for {
		page, err := temporal.ListWorkflow(s.ctx, request)
		s.check(err)
		for _, run := range page.Executions {
			cost.workflows++
			if run.Type.Name == "Batch" {
				cost.batches++
			}
			cost.events += int(run.HistoryLength)
			cost.bytes += int(run.HistorySizeBytes)
			cost.jsonBytes += s.jsonSize(temporal, run.Execution.WorkflowId, run.Execution.RunId)
		}
		request.NextPageToken = page.NextPageToken
		if len(request.NextPageToken) == 0 {
			return cost
		}
	}
}

func (s *site) jsonSize(temporal client.Client, id, runID string) int {
	var whole temporalhistory.History
	for events := temporal.GetWorkflowHistory(s.ctx, id, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		s.check(err)
		whole.Events = append(whole.Events, event)
	}
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(&whole)
	s.check(err)
	return len(text)
}
