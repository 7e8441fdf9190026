// Package fault tests the ways in which RDMA software is known to fail its users.
// It has no code of its own. Its tests run on Linux, on every provider that they
// apply to, with real processes that are killed and frozen.
//
// Those that need user namespaces, seccomp or the command ip skip without them, or
// fail if the environment has CI=true. Only TestDifferentUsers needs root.
//
// Below, each situation is followed by its tests. A name with a slash is a case of
// the conformance suite, internal/verbstest. These tests are of package verbs; those of
// package darter are in test/fault/node.
//
// # Addresses and connections
//
//   - Loopback is advertised; every host has the same bridge address; an interface
//     is down: TestAdvertisedAddresses. Checking who answered: TestRanksInFourNamespaces
//     in job, and TestDialerChecksWhoAnswered in internal/msg/handshake.
//   - A port has several GIDs: TestSourceFollowsTheRoute, and TestInfoOnAPeer in
//     cmd/darter.
//   - Several processes on a host want RoCE's port: TestProcessesShareAHost.
//   - The MTUs differ: TestDifferentMTUs, TestPathDropsLargePackets.
//   - The limits on reads differ: connect/unequal-read-limits.
//   - Hundreds of clients connect at once, or a refusal is momentary:
//     TestCrowdAtSmallBacklog, TestMomentaryRefusal, connect/nobody-listens.
//   - A request arrives twice, or its answer is lost: TestRepeatedRequest,
//     TestLostAnswer, TestFrozenListener, out-of-band/either-order. With lost
//     packets: TestLostRTU and TestBadNetworks in internal/cm.
//   - A client is silent, or isn't RDMA: TestStrangersAreDropped,
//     TestStrangersHoldUpNobody.
//   - The peer never answers a disconnect: TestUnansweredDisconnect,
//     TestUnansweredClose.
//   - A slow transport is taken silently: a program that uses verbs names its
//     provider, so this is TestSlowTransportIsExplained in test/fault/node.
//
// # Failure and cancellation
//
//   - A peer is killed or frozen in mid-message: TestTargetLostMidMessage,
//     TestInitiatorLostMidMessage, TestPeerLostAtFullSpeed,
//     TestKilledPeerLeavesNothing.
//   - A buffer is reused after a timeout: TestBufferReusedAfterTimeout,
//     teardown/buffers-return-at-close.
//   - A grant is revoked during a transfer: TestRevocationDuringTransfers,
//     TestRevocationWithWriterFrozen, revoke/closed-region.
//   - A peer restarts, and old keys are around: TestRestartedPeerRefusesOldKeys.
//   - The sender closes right after its last send: TestSenderExitsBeforeSlowReceiver,
//     TestSenderExitsBeforeFrozenReceiver, teardown/close-after-last-send.
//   - A notification overtakes its data: order/write-then-send,
//     order/write-then-immediate, order/last-byte-last.
//   - An endpoint is freed with completions queued, or an error races a disconnect:
//     teardown/poll-after-close, teardown/error-races-disconnect.
//   - A device is opened ten thousand times, or opening fails half-way:
//     TestOpeningLeaksNothing, TestConnectingLeaksNothing,
//     TestFailingHalfWayLeaksNothing, TestPeerUnmapsFreedAllocation.
//
// # Memory and load
//
//   - No receive is posted yet: flow/no-receive-posted, flow/receiver-timeout.
//   - A sender floods a receiver that isn't matching: TestFlood in test/fault/node.
//   - Many senders share a receiver's socket: TestManySendersSpareTheSocket.
//   - Lengths of zero, one and past 2 GiB: transfer/past-2GiB and its siblings; past
//     the maximum, TestDevices in test/limits. Numbers that wrap: TestCountersWrap in
//     provider/shm, TestSequenceNumbersWrap in provider/iwarp, TestRandomNetworks in
//     internal/rc, and TestRing in internal/soft/workq.
//   - Locked memory or /dev/shm is scarce: TestLittleLockedMemory, TestTinyDevShm.
//     On an adapter: TestIdle in provider/ibverbs, and TestIbverbs in test/interop.
//   - process_vm_readv is forbidden or can't name the peer: TestProcessReadsRefused,
//     TestProcessReadsFatal, TestDifferentPIDNamespaces, TestDifferentUsers.
//   - Memory is freed and its address reused: TestAddressReuse.
//   - The process starts a child: TestChildInheritsNothing, and
//     TestReceivedDescriptorIsNotInherited in internal/sys.
//   - Connections are idle: TestIdleConnectionsUseNoCPU.
//   - There are more busy processes than cores: TestMoreProcessesThanCores,
//     TestOneThreadThatOnlyPolls.
//
// # Diagnostics and configuration
//
// None of these touches a transport, so their tests are beside the code.
//
//   - Data counters count words: TestRates in diag, and TestUnitsAndFindings in
//     internal/diag/export.
//   - A counter can't be read, or holds text: TestInspectMarksBadValuesUnknown and
//     TestNoUnknownValueIsAFinding in diag.
//   - A counter is reset, or sticks at its maximum: TestRates and
//     TestCheckFindsEachPlantedFaultAndNothingElse in diag, and
//     TestNoFalseRateAfterAnOutageOrAReset in internal/app/top.
//   - dat.conf has a bad line, or names what isn't there: TestBadLineSparesTheOthers
//     in internal/datconf, TestRegistrySaysWhyNot in dat, and TestDATCheck and
//     TestDATList in cmd/darter.
//   - A benchmark runs long or large: TestLongLargeRunsDoNotOverflow in
//     internal/app/bench, and for the units TestBenchTable in cmd/darter.
package fault
