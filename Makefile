# The C libraries and the packages; see docs/capi.md, docs/networkdirect.md and docs/install.md. Everything else is built by go alone.
#
#	make capi [BUILD=build]
#	make nd [BUILD=build] [MINGW=x86_64-w64-mingw32-]
#	make install [PREFIX=/usr/local] [DESTDIR=]
#	make dist [BUILD=build] [MAINTAINER='Name <address>']

BUILD = build
PREFIX ?= /usr/local
GO ?= go
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2
MINGW ?= x86_64-w64-mingw32-

ifneq ($(words $(BUILD)),1)
$(error BUILD must name one folder, without spaces)
endif

lib := $(BUILD)/lib
include := $(BUILD)/include

headers_2_0 := $(notdir $(wildcard capi/include/dat2/*.h))
headers_1_2 := $(filter-out dat_ib_% dat_iw_%,$(headers_2_0))
public_headers := $(headers_2_0:%=$(include)/dat2/%) $(headers_1_2:%=$(include)/dat/%)
all_headers := $(wildcard capi/include/*/*.h capi/front/*.h capi/dat/*.h capi/verbs/*.h)

front := $(wildcard capi/front/*.c)
registry := $(addprefix capi/dat/,dispatch.c registry_adapters.c registry_providers.c strerror.c)
provider := $(addprefix capi/dat/,extensions.c provider.c table_1_2.c table_2_0.c)
verbs := $(wildcard capi/verbs/*.c)

# libdarter-verbs.so is compiled against rdma-core's headers. Without them the rest is still built.
have_rdma_core := $(shell $(CC) $(CPPFLAGS) -E -include infiniband/verbs.h -include rdma/rdma_cma.h -x c /dev/null >/dev/null 2>&1 && echo yes)

# No library is ever unloaded: stale handles point into the provider, and threads have destructors in all.
link = $(CC) -std=gnu11 -D_GNU_SOURCE -Wall -Wextra -fPIC -fvisibility=hidden -pthread $(CPPFLAGS) $(CFLAGS) \
	-shared -Wl,-soname,$(@F),-z,defs,-z,nodelete,-Bsymbolic $(LDFLAGS) -o $@ $(filter %.c,$^) -ldl

# In a C program, Go must keep the room that capi/core/thread.go makes on stacks, leave SIGURG alone,
# and put up with the program's bad pointers.
runtime_settings := gcshrinkstackoff=1,asyncpreemptoff=1,invalidptr=0

.PHONY: capi nd install dist clean always
.DELETE_ON_ERROR:

capi: $(addprefix $(lib)/,libdarter-core.so libdarter-dat.so libdat2.so libdat.so pkgconfig/dat2.pc pkgconfig/dat.pc) $(public_headers)

ifeq ($(have_rdma_core),yes)
capi: $(lib)/libdarter-verbs.so
else
$(warning libdarter-verbs.so is left out; for it, install libibverbs-dev and librdmacm-dev, or rdma-core-devel)
endif

# Go knows best what has changed, but for headers outside a package: their checksum tells it.
$(lib)/libdarter-core.so: always
	@mkdir -p $(@D) $(BUILD)/obj
	CGO_ENABLED=1 CGO_CFLAGS='$(filter-out -Werror,$(CFLAGS)) -DDARTER_HEADERS=$(firstword $(shell cat $(all_headers) capi/core/core.map | cksum))' \
		$(GO) build -buildmode=c-shared -buildvcs=false $(if $(have_rdma_core),-tags rdmacore) -o $(BUILD)/obj/$(@F) \
		-ldflags='-X runtime.godebugDefault=$(runtime_settings) -extldflags=-Wl,-soname,$(@F),--version-script=$(CURDIR)/capi/core/core.map' \
		./capi/core
	@ln -f $(BUILD)/obj/$(@F) $@ 2>/dev/null || cmp -s $(BUILD)/obj/$(@F) $@ || install $(BUILD)/obj/$(@F) $@

$(lib)/libdarter-dat.so: $(provider) $(front) $(all_headers)
	@mkdir -p $(@D)
	$(link)

# It is preloaded, so its thread-local variables can take the fast way.
$(lib)/libdarter-verbs.so: $(verbs) $(front) $(all_headers)
	@mkdir -p $(@D)
	$(link) -ftls-model=initial-exec

$(lib)/libdat2.so.2: $(registry) $(front) $(all_headers) $(public_headers) capi/dat/libdat2.map
	@mkdir -p $(@D)
	$(link) -I$(include)/dat2 -Wl,--version-script=capi/dat/libdat2.map

$(lib)/libdat.so.1: $(registry) $(front) $(all_headers) $(public_headers) capi/dat/libdat.map
	@mkdir -p $(@D)
	$(link) -I$(include)/dat -Wl,--version-script=capi/dat/libdat.map

$(lib)/libdat2.so: $(lib)/libdat2.so.2
$(lib)/libdat.so: $(lib)/libdat.so.1
$(lib)/libdat2.so $(lib)/libdat.so:
	ln -sf $(<F) $@

$(lib)/pkgconfig/dat2.pc: version := 2.0
$(lib)/pkgconfig/dat.pc: version := 1.2
$(lib)/pkgconfig/%.pc: capi/dat/dat.pc.in
	@mkdir -p $(@D)
	sed 's/@LIBRARY@/$*/; s/@VERSION@/$(version)/' $< >$@

$(include)/%.h: capi/include/%.h
	@install -D -m 644 $< $@

# 1.2 shares the headers that it has no file of its own for.
$(filter-out $(patsubst capi/include/%,$(include)/%,$(wildcard capi/include/dat/*.h)),$(headers_1_2:%=$(include)/dat/%)): \
		$(include)/dat/%.h: capi/include/dat2/%.h
	@install -D -m 644 $< $@

# The NetworkDirect provider, for 64-bit Windows.
nd: $(BUILD)/darter-nd.dll

nd_core := $(BUILD)/obj/darter-nd-core.a
nd_front := $(patsubst capi/nd/%.cpp,$(BUILD)/obj/nd/%.o,$(wildcard capi/nd/*.cpp))

# Go also writes the archive's header. It touches a file that is up to date, so the build goes by way of a copy.
$(nd_core): always
	@mkdir -p $(@D)/go
	GOOS=windows GOARCH=amd64 CGO_ENABLED=1 CC=$(MINGW)gcc $(GO) build -buildmode=c-archive -buildvcs=false \
		-ldflags='-w -X runtime.godebugDefault=invalidptr=0' -o $(@D)/go/$(@F) ./capi/core/nd
	@for file in $(@F) $(@F:.a=.h); do cmp -s $(@D)/go/$$file $(@D)/$$file || cp $(@D)/go/$$file $(@D) || exit; done

$(nd_core:.a=.h): $(nd_core) ;

$(BUILD)/obj/nd/%.o: capi/nd/%.cpp $(nd_core:.a=.h) $(wildcard capi/nd/*.h capi/include/nd/*.h)
	@mkdir -p $(@D)
	$(MINGW)g++ -std=c++17 -Wall -Wextra -fno-exceptions -fno-rtti -Icapi/include -Icapi/core/nd -I$(BUILD)/obj $(CXXFLAGS) -c -o $@ $<

$(BUILD)/darter-nd.dll: $(nd_front) $(nd_core) capi/nd/exports.def
	$(MINGW)g++ -shared -static -Wl,--dynamicbase,--nxcompat,--high-entropy-va -o $@ $^ -lntdll -lws2_32 -luuid

install: capi
	cd $(BUILD) && for file in $$(find lib include -type f); do install -D -m 644 $$file '$(abspath $(DESTDIR)$(PREFIX))'/$$file || exit; done
	cp -P --remove-destination $(lib)/libdat2.so $(lib)/libdat.so '$(DESTDIR)$(PREFIX)/lib'

# The packages have a build of their own, which is hardened and names no folder of this host.
staged := $(BUILD)/obj/dist
nfpm := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

dist:
	$(if $(have_rdma_core),,$(error the packages need libdarter-verbs.so))
	CGO_ENABLED=0 GOBIN='$(abspath $(staged))/bin' $(GO) install $(nfpm)
	CGO_ENABLED=0 $(GO) build -trimpath -buildvcs=true -o $(staged)/bin/ ./cmd/darter
	GOFLAGS='$(shell $(GO) env GOFLAGS) -trimpath' $(MAKE) capi BUILD=$(staged) \
		CPPFLAGS='$(CPPFLAGS) -ffile-prefix-map=$(CURDIR)=. -fstack-protector-strong' LDFLAGS='$(LDFLAGS) -Wl,--build-id,-z,relro,-z,now'
	GO='$(GO)' packaging/dist $(staged) $(BUILD)/dist

clean:
	rm -rf $(lib) $(include) $(BUILD)/obj $(BUILD)/dist $(BUILD)/darter-nd.dll
