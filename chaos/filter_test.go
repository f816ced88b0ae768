//go:build unix

package chaos

import (
	"bytes"
	"compress/gzip"
	"io"
	"path"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/go-json-experiment/json"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// trap reads a process's calls to Temporal, and withholds the one that reports an activity as done.
// That is the moment to kill the process, and the program needs no test code for it.
type trap struct {
	activity atomic.Pointer[string] // nil once sprung
}

func (t *trap) filter(server io.Writer, client io.Reader) {
	if _, err := io.CopyN(server, client, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	var raw bytes.Buffer
	frames, completions := http2.NewFramer(nil, io.TeeReader(client, &raw)), map[uint32]string{}
	frames.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	for {
		frame, err := frames.ReadFrame()
		if err != nil {
			break
		}
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			method := path.Base(frame.PseudoValue("path"))
			if method == "RespondActivityTaskCompleted" || method == "RespondWorkflowTaskCompleted" {
				completions[frame.StreamID] = method
			}
		case *http2.DataFrame:
			name := t.activity.Load()
			method := completions[frame.StreamID]
			awaited := method != "" && name != nil && reportsDone(frame.Data(), method == "RespondActivityTaskCompleted", *name)
			if awaited && t.activity.CompareAndSwap(name, nil) {
				unfiltered(io.Discard, client)
				return
			}
			delete(completions, frame.StreamID)
		}
		if _, err := raw.WriteTo(server); err != nil {
			return
		}
	}
}

// reportsDone reports whether a gRPC message ends an activity. A regular one's type is in its task's token, and a
// local one's in the marker that the workflow task records.
func reportsDone(message []byte, regular bool, activity string) bool {
	if len(message) > 5 && message[0] == 1 {
		if compressed, err := gzip.NewReader(bytes.NewReader(message[5:])); err == nil {
			message, _ = io.ReadAll(compressed)
		}
	}
	if regular {
		return bytes.Contains(message, append([]byte{byte(len(activity))}, activity...))
	}
	return bytes.Contains(message, []byte(`"ActivityType":"`+activity+`"`))
}

// tap reads what a hub publishes. It notes which keys go to which scope, and can lose messages the way
// a full broker does: acknowledged, and delivered to nobody.
type tap struct {
	losing atomic.Bool
	lost   atomic.Int64
	sent   sync.Map // "id|region|school"
}

func (t *tap) filter(server io.Writer, client io.Reader) {
	count := 0
	for {
		packet, err := packets.ReadPacket(client)
		if err != nil {
			break
		}
		if p, ok := packet.(*packets.PublishPacket); ok {
			_, scope, isMessage := strings.Cut(p.TopicName, "/pupil/")
			t.note(scope, p.Payload)
			// Markers are lost more seldom, so that most of them tell of a batch with a hole.
			count++
			if t.losing.Load() && (isMessage && count%2 == 0 || count%7 == 0) {
				p.TopicName = "lost"
				t.lost.Add(1)
			}
		}
		if packet.Write(server) != nil {
			return
		}
	}
}

func (t *tap) note(scope string, payload []byte) {
	var message struct {
		Entries []struct {
			Key []string `json:"key"`
		} `json:"entries"`
	}
	if scope != "" && json.Unmarshal(payload, &message) == nil {
		for _, e := range message.Entries {
			t.sent.Store(e.Key[0]+"|"+strings.Replace(scope, "/", "|", 1), true)
		}
	}
}
