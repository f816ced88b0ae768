package store

// A site's data is reached through a handle for each subject. Handles are cheap to make, and safe for concurrent use.

// Accounts are the console's accounts.
type Accounts Site

// Accounts returns that handle.
func (s Site) Accounts() Accounts { return Accounts(s) }

// Sessions are the console's sessions, and the counts of attempts to sign in.
type Sessions Site

// Sessions returns that handle.
func (s Site) Sessions() Sessions { return Sessions(s) }

// AuditTrail is what the console's users have done.
type AuditTrail Site

// AuditTrail returns that handle.
func (s Site) AuditTrail() AuditTrail { return AuditTrail(s) }

// Applies is the history of what each subscriber has written.
type Applies Site

// Applies returns that handle.
func (s Site) Applies() Applies { return Applies(s) }

// Log is the hub's batches and their messages.
type Log Site

// Log returns that handle.
func (s Site) Log() Log { return Log(s) }

// Events are the events that wait for their time.
type Events Site

// Events returns that handle.
func (s Site) Events() Events { return Events(s) }

// Records are the last published state of each record in each scope.
type Records Site

// Records returns that handle.
func (s Site) Records() Records { return Records(s) }

// Entities are the hub's entities: their shapes, their state and their pending work.
type Entities Site

// Entities returns that handle.
func (s Site) Entities() Entities { return Entities(s) }

// Revisions are the versions of the site's definitions.
type Revisions Site

// Revisions returns that handle.
func (s Site) Revisions() Revisions { return Revisions(s) }

// Consumers are the positions that the holders of grants have reported.
type Consumers Site

// Consumers returns that handle.
func (s Site) Consumers() Consumers { return Consumers(s) }

// Processes are the reports of the running processes.
type Processes Site

// Processes returns that handle.
func (s Site) Processes() Processes { return Processes(s) }

// Verifications are the outcomes of verify.
type Verifications Site

// Verifications returns that handle.
func (s Site) Verifications() Verifications { return Verifications(s) }
