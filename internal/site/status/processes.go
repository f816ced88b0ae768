package status

import (
	"slices"

	"github.com/tidings/tidings/internal/monitoring/health"
)

// processStatus returns the parts of the status that only the processes' reports tell.
func (r *reading) processStatus() Status {
	status := Status{Revision: r.site.Revision.Number, Temporal: serviceOf(r.reports, health.Temporal)}
	if r.site.Broker != nil {
		status.Broker = serviceOf(r.reports, health.Broker)
	}
	for _, report := range r.reports {
		status.Processes = append(status.Processes, report.Process)
		for _, stall := range report.Stalls {
			if stall.Role == health.Process && stall.Service == "" {
				status.Reasons = append(status.Reasons, Reason{Part: PartProcess, Text: stall.Reason, Since: stall.Since.UTC()})
			}
		}
	}
	return status
}

// serviceOf calls a service down if any process fails to reach it.
func serviceOf(reports []health.Report, service health.Service) Service {
	state := Unknown
	for _, report := range reports {
		if len(report.Roles) > 0 {
			state = Up
		}
		if stall, down := outage(report, service); down {
			return Service{State: Down, Text: stall.Reason, Since: stall.Since.UTC()}
		}
	}
	return Service{State: state}
}

// outage returns a process's oldest failure to reach a service.
func outage(report health.Report, service health.Service) (stall health.Stall, down bool) {
	i := slices.IndexFunc(report.Stalls, func(s health.Stall) bool { return s.Step == string(service) })
	if i < 0 {
		return health.Stall{}, false
	}
	return report.Stalls[i], true
}

// evidenceOf returns what the processes report of a role.
func evidenceOf(reports []health.Report, role string) evidence {
	var e evidence
	for _, report := range reports {
		if slices.Contains(report.Roles, role) {
			e.Running = true
			e.addReport(report, role)
		}
	}
	e.starting = !e.Running && slices.ContainsFunc(reports, func(r health.Report) bool { return r.Accepts(role) })
	return e
}

// addReport adds the stalls of a process that runs the role. Nothing moves without Temporal, whereas a subscriber
// that has lost the broker reads the feed instead.
func (e *evidence) addReport(report health.Report, role string) {
	temporal, temporalDown := outage(report, health.Temporal)
	if temporalDown {
		e.addStall(Reason{Part: PartTemporal, Text: temporal.Reason, Since: temporal.Since})
	}
	for _, stall := range report.Stalls {
		repeatsOutage := temporalDown && stall.Service == health.Temporal
		if stall.Role == role && stall.Step != string(health.Broker) && !repeatsOutage {
			e.addStall(Reason{Part: partOf(stall), Text: stall.Reason, Since: stall.Since})
		}
	}
}

func partOf(stall health.Stall) Part {
	switch {
	case stall.Service != "":
		return Part(stall.Service)
	case stall.Role == health.Hub:
		return PartHub
	}
	return PartTarget
}
