// Package node tests package darter in the situations that test/fault lists for
// package verbs. It has no code of its own. Its tests run on Linux, with real
// processes that are killed and frozen, on shm, iwarp and roce, with offload
// and without, and on the shared transport.
//
// Those that need user namespaces, seccomp or the command ip skip without them, or
// fail if the environment has CI=true. Only TestDifferentUsers needs root.
//
// Below, each situation is followed by its tests.
//
// # Addresses and connections
//
//   - Hundreds of clients connect at once: TestCrowd.
//   - A slow transport is taken silently: TestSlowTransportIsExplained.
//   - An idle peer falls silent: TestFrozenIdlePeerIsFound,
//     TestPartitionedIdlePeerIsFound.
//   - A peer only seems to: TestLiveIdlePeerIsKept, TestFrozenProcessBlamesNobody.
//
// # Failure and cancellation
//
//   - A peer is killed or frozen in mid-message: TestPeerLostWithOperationsPending,
//     TestPeerLostUnderReceivesFromAny, TestPeerLostAtFullSpeed.
//   - An operation is cancelled or times out, and its buffer is reused:
//     TestBufferReusedWhilePeerIsFrozen, TestPeerWakesDuringCancellation,
//     TestPeerLostAtFullSpeed.
//   - A grant is revoked during a transfer: TestRevocationDuringTransfers,
//     TestRevocationWithUserFrozen, TestRevocationWithWriterFrozenInsideMemory.
//   - A peer restarts, and old keys are around: TestRestartedPeerRefusesOldKeys.
//   - The sender closes right after its last send: TestSenderExitsBeforeSlowReceiver,
//     TestSenderExitsBeforeFrozenReceiver, TestSenderExitsWithBuffersFull,
//     TestSenderExitsBehindTransfer.
//   - A notification overtakes its data: TestNoticeFollowsItsData.
//   - An endpoint is freed with completions queued, or an error races a disconnect:
//     TestEachOperationCompletesOnce.
//   - A node is opened ten thousand times, or opening fails half-way:
//     TestOpeningLeaksNothing, TestConnectingLeaksNothing,
//     TestFailingHalfWayLeaksNothing, TestKilledPeersLeaveNothing.
//
// # Memory and load
//
//   - No receive is posted yet: TestHeldSenderResumesAtOnce.
//   - A sender floods a receiver that isn't matching: TestFlood, TestStreamFlood.
//   - Lengths of zero and one: client.exercise, which many tests run. Past 2 GiB:
//     TestLengthsPast2GiB. Indexes that wrap: TestManyMessages, and for 32 bits
//     TestCountersWrap in provider/shm.
//   - Locked memory or /dev/shm is scarce: TestLittleLockedMemoryAndTinyDevShm.
//   - process_vm_readv is forbidden or can't name the peer: TestProcessReadsRefused,
//     TestProcessReadsFatal, TestDifferentPIDNamespaces, TestDifferentUsers.
//   - Memory is freed and its address reused: TestAddressReuse.
//   - The process starts a child: TestChildInheritsNothing.
//   - Connections are idle: TestIdleConnectionsUseNoCPU.
//   - There are more busy processes than cores: TestMoreProcessesThanCores.
package node
