// The structures and interfaces of NetworkDirect's version 1, for C++17. What v2.h says of the ABI holds here too.
#ifndef DARTER_ND_V1_H
#define DARTER_ND_V1_H

#include "types.h"

#include <unknwn.h>

// A registration.
DECLARE_HANDLE(ND_MR_HANDLE);

// A piece of a request's buffer.
struct ND_SGE {
	void *pAddr;
	SIZE_T Length;
	ND_MR_HANDLE hMr;
};

// The caller lends one to each request, and the completion queue gives it back filled in.
struct ND_RESULT {
	HRESULT Status;
	SIZE_T BytesTransferred;
};

// A bound window, as it is sent to the peer: 20 bytes, big-endian.
#pragma pack(push, 1)
struct ND_MW_DESCRIPTOR {
	UINT64 Base, Length;
	UINT32 Token;
};
#pragma pack(pop)

struct ND_ADAPTER_INFO {
	UINT32 VendorId, DeviceId;
	SIZE_T MaxInboundSge, MaxInboundRequests, MaxInboundLength;
	SIZE_T MaxOutboundSge, MaxOutboundRequests, MaxOutboundLength;
	SIZE_T MaxInlineData;
	SIZE_T MaxInboundReadLimit, MaxOutboundReadLimit;
	SIZE_T MaxCqEntries;
	SIZE_T MaxRegistrationSize, MaxWindowSize;
	SIZE_T LargeRequestThreshold;
	SIZE_T MaxCallerData, MaxCalleeData;
};

// An object with calls that may return ND_PENDING, and end later.
struct INDOverlapped : IUnknown {
	virtual HRESULT WINAPI CancelOverlappedRequests() = 0;
	virtual HRESULT WINAPI GetOverlappedResult(OVERLAPPED *overlapped, SIZE_T *transferred, BOOL wait) = 0;
};

// Where requests end.
struct INDCompletionQueue : INDOverlapped {
	virtual HRESULT WINAPI Resize(SIZE_T depth) = 0;
	virtual HRESULT WINAPI Notify(DWORD type, OVERLAPPED *overlapped) = 0;
	virtual SIZE_T WINAPI GetResults(ND_RESULT **results, SIZE_T count) = 0;
};

// The only way to remote access in this version. Its IID is also that of version 2's window.
struct INDMemoryWindow : IUnknown {};

// One end of a connection.
struct INDEndpoint : IUnknown {
	virtual HRESULT WINAPI Flush() = 0;
	virtual void WINAPI StartRequestBatch() = 0;
	virtual void WINAPI SubmitRequestBatch() = 0;
	virtual HRESULT WINAPI Send(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, DWORD flags) = 0;
	virtual HRESULT WINAPI SendAndInvalidate(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote,
		DWORD flags) = 0;
	virtual HRESULT WINAPI Receive(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count) = 0;
	virtual HRESULT WINAPI Bind(ND_RESULT *result, ND_MR_HANDLE region, INDMemoryWindow *window, const void *buffer, SIZE_T size,
		DWORD flags, ND_MW_DESCRIPTOR *descriptor) = 0;
	virtual HRESULT WINAPI Invalidate(ND_RESULT *result, INDMemoryWindow *window, DWORD flags) = 0;
	virtual HRESULT WINAPI Read(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote,
		ULONGLONG offset, DWORD flags) = 0;
	virtual HRESULT WINAPI Write(ND_RESULT *result, const ND_SGE *pieces, SIZE_T count, const ND_MW_DESCRIPTOR *remote,
		ULONGLONG offset, DWORD flags) = 0;
};

// Makes endpoints, and makes and ends a connection. A port is big-endian, here and in Listen.
struct INDConnector : INDOverlapped {
	virtual HRESULT WINAPI CreateEndpoint(INDCompletionQueue *inbound_cq, INDCompletionQueue *outbound_cq, SIZE_T inbound_depth,
		SIZE_T outbound_depth, SIZE_T inbound_pieces, SIZE_T outbound_pieces, SIZE_T inbound_reads, SIZE_T outbound_reads,
		SIZE_T *inline_size, INDEndpoint **endpoint) = 0;
	virtual HRESULT WINAPI Connect(INDEndpoint *endpoint, const sockaddr *address, SIZE_T size, INT protocol, USHORT local_port,
		const void *data, SIZE_T data_size, OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI CompleteConnect(OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Accept(INDEndpoint *endpoint, const void *data, SIZE_T data_size, OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Reject(const void *data, SIZE_T data_size) = 0;
	virtual HRESULT WINAPI GetConnectionData(SIZE_T *inbound_reads, SIZE_T *outbound_reads, void *data, SIZE_T *data_size) = 0;
	virtual HRESULT WINAPI GetLocalAddress(sockaddr *address, SIZE_T *size) = 0;
	virtual HRESULT WINAPI GetPeerAddress(sockaddr *address, SIZE_T *size) = 0;
	virtual HRESULT WINAPI NotifyDisconnect(OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI Disconnect(OVERLAPPED *overlapped) = 0;
};

// Hands each connection request to a connector.
struct INDListen : INDOverlapped {
	virtual HRESULT WINAPI GetConnectionRequest(INDConnector *connector, OVERLAPPED *overlapped) = 0;
};

// A device and a protection domain, at one address, with one file for all overlapped calls.
struct INDAdapter : INDOverlapped {
	virtual HANDLE WINAPI GetFileHandle() = 0;
	virtual HRESULT WINAPI Query(DWORD version, ND_ADAPTER_INFO *info, SIZE_T *size) = 0;
	virtual HRESULT WINAPI Control(DWORD code, const void *in, SIZE_T in_size, void *out, SIZE_T out_size, SIZE_T *returned,
		OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI CreateCompletionQueue(SIZE_T depth, INDCompletionQueue **queue) = 0;
	virtual HRESULT WINAPI RegisterMemory(const void *buffer, SIZE_T size, OVERLAPPED *overlapped, ND_MR_HANDLE *region) = 0;
	virtual HRESULT WINAPI DeregisterMemory(ND_MR_HANDLE region, OVERLAPPED *overlapped) = 0;
	virtual HRESULT WINAPI CreateMemoryWindow(ND_RESULT *invalidated, INDMemoryWindow **window) = 0;
	virtual HRESULT WINAPI CreateConnector(INDConnector **connector) = 0;
	virtual HRESULT WINAPI Listen(SIZE_T backlog, INT protocol, USHORT port, USHORT *assigned_port, INDListen **listener) = 0;
};

// What the class factory makes.
struct INDProvider : IUnknown {
	virtual HRESULT WINAPI QueryAddressList(SOCKET_ADDRESS_LIST *list, SIZE_T *size) = 0;
	virtual HRESULT WINAPI OpenAdapter(const sockaddr *address, SIZE_T size, INDAdapter **adapter) = 0;
};

inline constexpr IID IID_INDOverlapped = {0xc859e15e, 0x75e2, 0x4fe3, {0x8d, 0x6d, 0x0d, 0xff, 0x36, 0xf0, 0x24, 0x42}};
inline constexpr IID IID_INDCompletionQueue = {0x1245a633, 0x2a32, 0x473a, {0x83, 0x0c, 0xe0, 0x5d, 0x1f, 0x86, 0x9d, 0x02}};
inline constexpr IID IID_INDMemoryWindow = {0x070fe1f5, 0x0ab5, 0x4361, {0x88, 0xdb, 0x97, 0x4b, 0xa7, 0x04, 0xd4, 0xb9}};
inline constexpr IID IID_INDEndpoint = {0xdbd00eab, 0xb679, 0x44a9, {0xbd, 0x65, 0xe8, 0x2f, 0x3d, 0xe1, 0x2d, 0x1a}};
inline constexpr IID IID_INDConnector = {0x1bcaf2d1, 0xe274, 0x4aeb, {0xac, 0x57, 0xcd, 0x5d, 0x43, 0x76, 0xe0, 0xb7}};
inline constexpr IID IID_INDListen = {0xbb902588, 0xba3f, 0x4441, {0x9f, 0xe1, 0x3b, 0x67, 0x95, 0xe4, 0xe6, 0x68}};
inline constexpr IID IID_INDAdapter = {0xa023c5a0, 0x5b73, 0x43bc, {0x8d, 0x20, 0x33, 0xaa, 0x07, 0xe9, 0x51, 0x0f}};
inline constexpr IID IID_INDProvider = {0x0c5dd316, 0x5fdf, 0x47e6, {0xb2, 0xd0, 0x2a, 0x6e, 0xda, 0x8d, 0x39, 0xdd}};

#endif
