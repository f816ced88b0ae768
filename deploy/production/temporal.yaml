# Temporal's dynamic settings. They shorten the wait between a large batch's steps; small batches do not need them.
history.transferProcessorMaxPollRPS:
  - value: 2000
system.enableActivityEagerExecution:
  - value: true
