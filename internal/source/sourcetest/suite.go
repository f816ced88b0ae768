// Package sourcetest is the conformance suite that every source engine passes. An engine's own
// tests can use its Rig too.
package sourcetest

import (
	"slices"
	"testing"

	"github.com/tidings/tidings/internal/config"
	"github.com/tidings/tidings/internal/source"
	"github.com/tidings/tidings/internal/testing/testenv"
)

// Engine is what differs between engines. The suite's SQL is otherwise common to them.
type Engine struct {
	Database func(testing.TB) *testenv.DB
	New      func(source.Options) (source.Source, error)

	Capture config.Capture // under the log, a Rig reads it as a hub would
	Only    []string       // if set, the names of the only cases to run

	Work   string // the work table; the archive's name adds "_archive"
	Quote  string // around a name
	Binary string // a type for keys of up to 16 bytes
	Hex    string // formats hexadecimal digits as a binary value, such as "X'%s'"
	Retype string // formats the clause of ALTER TABLE that gives an empty column a type, such as "MODIFY %s %s"

	Literal     func(text string) string // quotes text as an SQL literal
	Emit        string                   // the function that emits an event
	UTC         string                   // follows a date and time to say that it is in UTC
	InvalidTime string                   // a value of deliver_at's type that is not a valid time

	// ShortLockTimeout makes a session's statement fail once it has waited a second for a lock.
	ShortLockTimeout string

	// Upgrade is a statement that makes the capture objects look like those of a later release.
	Upgrade string
}

type cases map[string]func(*Rig)

// captureCases run under each capture.
var captureCases = cases{
	"install repeats and uninstall undoes":         installRepeats,
	"the plan is a script":                         planIsAScript,
	"another hub is refused":                       anotherHubIsRefused,
	"a newer format is refused":                    newerFormatIsRefused,
	"a redefinition is followed":                   redefinitionIsFollowed,
	"drift is reported":                            driftIsReported,
	"migrations fail no write":                     migrationsFailNoWrite,
	"operations have their types":                  operationsHaveTypes,
	"content keeps old values":                     contentKeepsOldValues,
	"keys of several shapes":                       keysOfSeveralShapes,
	"names that need quoting":                      namesThatNeedQuoting,
	"excluded columns stay":                        excludedColumnsStay,
	"keys come in pages":                           keysComeInPages,
	"a query may compute the key":                  queryMayComputeTheKey,
	"a watched value may be no key":                watchedValueMayBeNoKey,
	"watched tables touch records":                 watchedTablesTouchRecords,
	"a broken entity stalls alone":                 brokenEntityStallsAlone,
	"rversion follows the contract":                rversionFollowsContract,
	"acknowledge skips locked rows":                acknowledgeSkipsLockedRows,
	"id order is not commit order":                 idOrderIsNotCommitOrder,
	"a long transaction delays nobody":             longTransactionDelaysNobody,
	"a scan reads one state":                       scanReadsOneState,
	"a position may be thrown away":                positionMayBeThrownAway,
	"interleaved transactions lose nothing":        interleavedTransactionsLoseNothing,
	"an unused origin disturbs no running hub":     unusedOriginDisturbsNothing,
	"events come in order":                         eventsComeInOrder,
	"a restored store recovers its events":         restoredStoreRecoversEvents,
	"a lost store recovers the events that waited": lostStoreRecoversWaitingEvents,
	"events of an unknown entity are taken":        unknownEventsAreTaken,
	"an origin keeps waiting events":               originKeepsWaitingEvents,
}

// commonCases are about code that both captures share, so they run under triggers alone.
var commonCases = cases{
	"tables are listed":                       tablesAreListed,
	"bad definitions are refused":             badDefinitionsAreRefused,
	"wider values wait for their shape":       widerValuesWaitForTheirShape,
	"an unwatched table is a risk":            unwatchedTableIsARisk,
	"bad events are refused":                  badEventsAreRefused,
	"event scopes are those of the wire":      eventScopesAreThoseOfTheWire,
	"events that repeat a name keep the last": repeatedNamesKeepTheLast,
	"events are bounded by bytes":             eventsAreBoundedByBytes,
	"emit follows the event entities":         emitFollowsTheDefinitions,
	"pruning keeps what is not due":           pruningKeepsWhatIsNotDue,
}

// triggerCases are about triggers, or the rows that they leave in the work table.
var triggerCases = cases{
	"some entities are installed alone":       someEntitiesAreInstalledAlone,
	"a large transaction comes in pages":      largeTransactionComesInPages,
	"the archive takes only notified changes": archiveTakesOnlyNotified,
	"history, age and pruning":                historyAgeAndPruning,
	"indirect changes are found":              indirectChangesAreFound,
	"a restored store is a rewind":            restoredStoreIsARewind,
	"another database's position is a rewind": foreignPositionIsARewind,
}

// logCases are about the log.
var logCases = cases{
	"writes leave no trace":            writesLeaveNoTrace,
	"reading resumes":                  readingResumes,
	"one process reads":                oneProcessReads,
	"a snapshot shows no later commit": snapshotShowsNoLaterCommit,
}

// Run runs the suite, each case in a database of its own.
func Run(t *testing.T, engine Engine) {
	captureCases.run(t, engine)
	if engine.Capture == config.CaptureLog {
		logCases.run(t, engine)
		return
	}
	commonCases.run(t, engine)
	triggerCases.run(t, engine)
}

func (c cases) run(t *testing.T, engine Engine) {
	for name, test := range c {
		if engine.Only != nil && !slices.Contains(engine.Only, name) {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(NewRig(t, engine, engine.Database(t)))
		})
	}
}
