package config

import "cmp"

// Capture says how a hub learns of its source's changes.
type Capture string

// The kinds of capture. The default is CaptureTriggers.
const (
	CaptureTriggers Capture = "triggers"
	CaptureLog      Capture = "log"
)

// OrDefault returns the kind that is in effect.
func (c Capture) OrDefault() Capture { return cmp.Or(c, CaptureTriggers) }

// ReadsLog reports whether there is a hub, and it takes its changes from the source's log.
func (d Definitions) ReadsLog() bool { return d.Hub != nil && d.Hub.Capture == CaptureLog }

func (v *validator) capture(h Hub) {
	if h.Follow != nil {
		v.require(h.Capture == "", "hub.capture", "a relay follows another hub and captures nothing; remove this key")
		return
	}
	v.require(h.Capture == "" || h.Capture == CaptureTriggers || h.Capture == CaptureLog, "hub.capture", "must be triggers or log")
}
