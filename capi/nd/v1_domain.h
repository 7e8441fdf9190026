// What an adapter of version 1 shares with its objects, and version 2 leaves to the program to keep.
#ifndef DARTER_ND_V1_DOMAIN_H
#define DARTER_ND_V1_DOMAIN_H

#include "v1_object.h"

#include <ws2tcpip.h>

namespace darter::v1 {

// Finds entries by their member token. It chains them by their member next, and so never allocates.
template <class Entry> class TokenIndex {
public:
	void add(Entry *entry) { entry->next = std::exchange(bucket(entry->token), entry); }

	Entry *find(UINT32 token)
	{
		Entry *entry = bucket(token);
		while (entry && entry->token != token)
			entry = entry->next;
		return entry;
	}

	// The entry need not be there.
	void remove(Entry *entry)
	{
		Entry **link = &bucket(entry->token);
		while (*link && *link != entry)
			link = &(*link)->next;
		if (*link)
			*link = entry->next;
	}

	void delete_all()
	{
		for (Entry *&first : buckets)
			while (first)
				delete std::exchange(first, first->next);
	}

private:
	static constexpr int bits = 12;
	Entry *&bucket(UINT32 token) { return buckets[token * 0x9e3779b1u >> (32 - bits)]; }
	Entry *buckets[1 << bits] = {};
};

// A registration's handle is its local token. So posting looks nothing up, and a stale handle points nowhere.
inline UINT32 token_of(ND_MR_HANDLE handle) { return narrow(reinterpret_cast<SIZE_T>(handle)); }
inline ND_MR_HANDLE handle_for(UINT32 token) { return reinterpret_cast<ND_MR_HANDLE>(SIZE_T(token)); }

struct Registration {
	Ref<IND2MemoryRegion> region;
	UINT32 token;
	Registration *next;
};

// A window's latest bind, and the result by which the program learns that the peer has undone it.
struct Binding {
	ND_RESULT *invalidated;
	UINT32 token;
	Binding *next;
};

class Domain final : public Unknown<Domain, IUnknown> {
public:
	// The most that a request has, which keeps its list on the stack and its queue small.
	static constexpr ULONG max_pieces = 32, max_inline = 256;

	static bool implements(REFIID) { return false; }

	// It takes the file over.
	Domain(IND2Adapter *adapter, HANDLE file, const SOCKADDR_INET &address, const ND_ADAPTER_INFO &info)
		: adapter(adapter), file(file), info(info), address(address)
	{
	}

	~Domain()
	{
		registrations.delete_all();
		CloseHandle(file);
	}

	// Version 2 is silent about a call that succeeds at once, but programs of version 1 wait to hear of it.
	HRESULT announce(HRESULT status, OVERLAPPED *overlapped) const
	{
		return status == ND_SUCCESS ? complete_later(file, overlapped) : status;
	}

	// Binds a listener or a connector to the adapter's address.
	template <class Binder> HRESULT bind(Binder *binder, USHORT port) const
	{
		SOCKADDR_INET local = address;
		local.Ipv4.sin_port = port; // IPv6 has it in the same place.
		return renamed(binder->Bind(reinterpret_cast<sockaddr *>(&local), sizeof local), ND_SHARING_VIOLATION, ND_ADDRESS_ALREADY_EXISTS);
	}

	const Ref<IND2Adapter> adapter; // The only reference, so that it goes after all of its objects.
	const HANDLE file;
	const ND_ADAPTER_INFO info;

	SRWLOCK memory = SRWLOCK_INIT; // Guards the two indexes.
	TokenIndex<Registration> registrations;
	TokenIndex<Binding> bindings;

private:
	const SOCKADDR_INET address;
};

// As an object's first base, keeps the domain until the rest has gone: the file must outlast the calls that a release cancels.
struct InDomain {
	explicit InDomain(Domain *domain) : domain(domain) {}
	const Ref<Domain> domain;
};

// Any IANA number will do: all share TCP's ports.
inline bool is_protocol(INT protocol) { return protocol >= 0 && protocol <= UCHAR_MAX; }

} // namespace darter::v1

#endif
