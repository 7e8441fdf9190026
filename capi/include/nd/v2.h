// The interfaces of NetworkDirect's version 2, for C++17.
//
// Callers are built by Microsoft's compiler. It lays these out as GCC does so long as there is one base, and no
// overloaded method, virtual destructor or structure returned by value. The order of methods is part of the ABI.
#ifndef DARTER_ND_V2_H
#define DARTER_ND_V2_H

#include "types.h"

#include <unknwn.h>

// An object with calls that may return ND_PENDING, and end later.
struct IND2Overlapped : IUnknown {
	virtual HRESULT WINAPI CancelOverlappedRequests() = 0;
	virtual HRESULT WINAPI GetOverlappedResult(OVERLAPPED *overlapped, BOOL wait) = 0;
};

// What DllGetClassObject hands out.
struct IND2Provider : IUnknown {
	virtual HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, ULONG *size) = 0;
	virtual HRESULT WINAPI ResolveAddress(const sockaddr *address, ULONG size, UINT64 *adapter_id) = 0;
	virtual HRESULT WINAPI OpenAdapter(REFIID iid, UINT64 adapter_id, void **adapter) = 0;
};

// A device and a protection domain. Each file below is a handle from CreateOverlappedFile.
struct IND2Adapter : IUnknown {
	virtual HRESULT WINAPI CreateOverlappedFile(HANDLE *file) = 0;
	virtual HRESULT WINAPI Query(ND2_ADAPTER_INFO *info, ULONG *size) = 0;
	virtual HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, ULONG *size) = 0;
	virtual HRESULT WINAPI CreateCompletionQueue(REFIID iid, HANDLE file, ULONG depth, USHORT group, KAFFINITY affinity,
		void **queue) = 0;
	virtual HRESULT WINAPI CreateMemoryRegion(REFIID iid, HANDLE file, void **region) = 0;
	virtual HRESULT WINAPI CreateMemoryWindow(REFIID iid, void **window) = 0;
	virtual HRESULT WINAPI CreateSharedReceiveQueue(REFIID iid, HANDLE file, ULONG depth, ULONG max_pieces, ULONG threshold,
		USHORT group, KAFFINITY affinity, void **queue) = 0;
	virtual HRESULT WINAPI CreateQueuePair(REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq, void *context,
		ULONG receive_depth, ULONG initiator_depth, ULONG receive_pieces, ULONG initiator_pieces, ULONG inline_size,
		void **pair) = 0;
	virtual HRESULT WINAPI CreateQueuePairWithSrq(REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq, IUnknown *shared_queue,
		void *context, ULONG initiator_depth, ULONG initiator_pieces, ULONG inline_size, void **pair) = 0;
	virtual HRESULT WINAPI CreateConnector(REFIID iid, HANDLE file, void **connector) = 0;
	virtual HRESULT WINAPI CreateListener(REFIID iid, HANDLE file, void **listener) = 0;
};

// One registration at a time.
struct IND2MemoryRegion : IND2Overlapped {
	virtual HRESULT WINAPI Register(const void *buffer, SIZE_T size, ULONG flags, OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Deregister(OVERLAPPED *overlapped) = 0;
	virtual UINT32 WINAPI GetLocalToken() = 0;
	virtual UINT32 WINAPI GetRemoteToken() = 0;
};

// Remote access to part of a region, which a queue pair binds and invalidates.
struct IND2MemoryWindow : IUnknown {
	virtual UINT32 WINAPI GetRemoteToken() = 0;
};

// Where requests end.
struct IND2CompletionQueue : IND2Overlapped {
	virtual HRESULT WINAPI GetNotifyAffinity(USHORT *group, KAFFINITY *affinity) = 0;
	virtual HRESULT WINAPI Resize(ULONG depth) = 0;
	virtual HRESULT WINAPI Notify(ULONG type, OVERLAPPED *overlapped) = 0;
	virtual ULONG WINAPI GetResults(ND2_RESULT *results, ULONG count) = 0;
};

// Receives that several queue pairs draw on.
struct IND2SharedReceiveQueue : IND2Overlapped {
	virtual HRESULT WINAPI GetNotifyAffinity(USHORT *group, KAFFINITY *affinity) = 0;
	virtual HRESULT WINAPI Modify(ULONG depth, ULONG threshold) = 0;
	virtual HRESULT WINAPI Notify(OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Receive(void *context, const ND2_SGE *pieces, ULONG count) = 0;
};

// One end of a connection. A request's context comes back in its result.
struct IND2QueuePair : IUnknown {
	virtual HRESULT WINAPI Flush() = 0;
	virtual HRESULT WINAPI Send(void *context, const ND2_SGE *pieces, ULONG count, ULONG flags) = 0;
	virtual HRESULT WINAPI Receive(void *context, const ND2_SGE *pieces, ULONG count) = 0;
	virtual HRESULT WINAPI Bind(void *context, IUnknown *region, IUnknown *window, const void *buffer, SIZE_T size,
		ULONG flags) = 0;
	virtual HRESULT WINAPI Invalidate(void *context, IUnknown *window, ULONG flags) = 0;
	virtual HRESULT WINAPI Read(void *context, const ND2_SGE *pieces, ULONG count, UINT64 address, UINT32 token, ULONG flags) = 0;
	virtual HRESULT WINAPI Write(void *context, const ND2_SGE *pieces, ULONG count, UINT64 address, UINT32 token,
		ULONG flags) = 0;
};

// Makes and ends the connection of a queue pair, on either side.
struct IND2Connector : IND2Overlapped {
	virtual HRESULT WINAPI Bind(const sockaddr *address, ULONG size) = 0;
	virtual HRESULT WINAPI Connect(IUnknown *pair, const sockaddr *address, ULONG size, ULONG inbound_reads, ULONG outbound_reads,
		const void *data, ULONG data_size, OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI CompleteConnect(OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Accept(IUnknown *pair, ULONG inbound_reads, ULONG outbound_reads, const void *data, ULONG data_size,
		OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Reject(const void *data, ULONG data_size) = 0;
	virtual HRESULT WINAPI GetReadLimits(ULONG *inbound_reads, ULONG *outbound_reads) = 0;
	virtual HRESULT WINAPI GetPrivateData(void *data, ULONG *size) = 0;
	virtual HRESULT WINAPI GetLocalAddress(sockaddr *address, ULONG *size) = 0;
	virtual HRESULT WINAPI GetPeerAddress(sockaddr *address, ULONG *size) = 0;
	virtual HRESULT WINAPI NotifyDisconnect(OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Disconnect(OVERLAPPED *overlapped) = 0;
};

// Hands each connection request to a connector.
struct IND2Listener : IND2Overlapped {
	virtual HRESULT WINAPI Bind(const sockaddr *address, ULONG size) = 0;
	virtual HRESULT WINAPI Listen(ULONG backlog) = 0;
	virtual HRESULT WINAPI GetLocalAddress(sockaddr *address, ULONG *size) = 0;
	virtual HRESULT WINAPI GetConnectionRequest(IUnknown *connector, OVERLAPPED *overlapped) = 0;
};

inline constexpr IID IID_IND2Overlapped = {0xabf72719, 0xb016, 0x4a40, {0xa6, 0xf7, 0x62, 0x27, 0x91, 0xa7, 0x04, 0x4c}};
inline constexpr IID IID_IND2Provider = {0x49eae6c1, 0x76c4, 0x46d0, {0x80, 0x03, 0x5c, 0x2e, 0xaa, 0x2c, 0x9a, 0x8e}};
inline constexpr IID IID_IND2Adapter = {0xd89c798c, 0x4823, 0x4d69, {0x84, 0x6c, 0xdf, 0xdc, 0xcf, 0xf9, 0xe5, 0xf3}};
inline constexpr IID IID_IND2MemoryRegion = {0x55dfea2f, 0xbc56, 0x4982, {0x8a, 0x45, 0x03, 0x01, 0xbe, 0x46, 0xc4, 0x13}};
inline constexpr IID IID_IND2MemoryWindow = {0x070fe1f5, 0x0ab5, 0x4361, {0x88, 0xdb, 0x97, 0x4b, 0xa7, 0x04, 0xd4, 0xb9}};
inline constexpr IID IID_IND2CompletionQueue = {0x20cc445e, 0x64a0, 0x4cbb, {0xaa, 0x75, 0xf6, 0xa7, 0x25, 0x1f, 0xda, 0x9e}};
inline constexpr IID IID_IND2SharedReceiveQueue = {0xaabd67dc, 0x459a, 0x4db1, {0x82, 0x6b, 0x56, 0xcf, 0xcc, 0x27, 0x88, 0x83}};
inline constexpr IID IID_IND2QueuePair = {0xeef2f332, 0xb75d, 0x4063, {0xbc, 0xe3, 0x3a, 0x0b, 0xad, 0x2d, 0x02, 0xce}};
inline constexpr IID IID_IND2Connector = {0x7dd615c4, 0x6b4c, 0x4866, {0x95, 0x0c, 0xf3, 0xb1, 0xd2, 0x5a, 0x53, 0x02}};
inline constexpr IID IID_IND2Listener = {0x65d23d83, 0x3a57, 0x4e02, {0x86, 0xa4, 0x35, 0x01, 0x65, 0xc2, 0xd1, 0x30}};

#endif
