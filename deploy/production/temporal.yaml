# Temporal's dynamic settings. With these, a short workflow ends in a fraction of the time that the defaults take.
history.transferProcessorMaxPollRPS:
  - value: 2000
system.enableActivityEagerExecution:
  - value: true
