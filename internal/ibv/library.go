package ibv

import (
	"fmt"
	"sync"
)

// lib holds the functions of the libraries. Load fills it.
var lib struct {
	errnoLocation function

	getDeviceList, freeDeviceList, openDevice, closeDevice, queryDevice, queryPort, queryGIDs, pkeyIndex,
	getAsyncEvent, ackAsyncEvent, allocPD, deallocPD, regMR, deregMR, createAH, destroyAH,
	createCompChannel, destroyCompChannel, getCQEvent, ackCQEvents, createCQ, resizeCQ, destroyCQ,
	createSRQ, modifySRQ, destroySRQ, createQP, modifyQP, queryQP, destroyQP, attach, detach function

	createChannel, destroyChannel, getEvent, ackEvent, createID, destroyID, setOption, bind, listen,
	getAddrInfo, freeAddrInfo, resolveAddr, resolveRoute, initQPAttr, connect, establish, accept, reject,
	disconnect, join, leave function
}

// Load loads both libraries, for the life of the process. It is safe for concurrent use, and always
// gives the same result.
var Load = sync.OnceValue(func() error {
	if err := link("libibverbs.so.1", map[string]*function{
		"__errno_location": &lib.errnoLocation,

		"ibv_get_device_list": &lib.getDeviceList, "ibv_free_device_list": &lib.freeDeviceList,
		"ibv_open_device": &lib.openDevice, "ibv_close_device": &lib.closeDevice,
		"ibv_query_device": &lib.queryDevice, "ibv_query_port": &lib.queryPort,
		"_ibv_query_gid_table": &lib.queryGIDs, "ibv_get_pkey_index": &lib.pkeyIndex,
		"ibv_get_async_event": &lib.getAsyncEvent, "ibv_ack_async_event": &lib.ackAsyncEvent,
		"ibv_alloc_pd": &lib.allocPD, "ibv_dealloc_pd": &lib.deallocPD,
		"ibv_reg_mr_iova2": &lib.regMR, "ibv_dereg_mr": &lib.deregMR,
		"ibv_create_ah": &lib.createAH, "ibv_destroy_ah": &lib.destroyAH,
		"ibv_create_comp_channel": &lib.createCompChannel, "ibv_destroy_comp_channel": &lib.destroyCompChannel,
		"ibv_get_cq_event": &lib.getCQEvent, "ibv_ack_cq_events": &lib.ackCQEvents,
		"ibv_create_cq": &lib.createCQ, "ibv_resize_cq": &lib.resizeCQ, "ibv_destroy_cq": &lib.destroyCQ,
		"ibv_create_srq": &lib.createSRQ, "ibv_modify_srq": &lib.modifySRQ, "ibv_destroy_srq": &lib.destroySRQ,
		"ibv_create_qp": &lib.createQP, "ibv_modify_qp": &lib.modifyQP,
		"ibv_query_qp": &lib.queryQP, "ibv_destroy_qp": &lib.destroyQP,
		"ibv_attach_mcast": &lib.attach, "ibv_detach_mcast": &lib.detach,
	}); err != nil {
		return err
	}
	return link("librdmacm.so.1", map[string]*function{
		"rdma_create_event_channel": &lib.createChannel, "rdma_destroy_event_channel": &lib.destroyChannel,
		"rdma_get_cm_event": &lib.getEvent, "rdma_ack_cm_event": &lib.ackEvent,
		"rdma_create_id": &lib.createID, "rdma_destroy_id": &lib.destroyID, "rdma_set_option": &lib.setOption,
		"rdma_bind_addr": &lib.bind, "rdma_listen": &lib.listen,
		"rdma_getaddrinfo": &lib.getAddrInfo, "rdma_freeaddrinfo": &lib.freeAddrInfo,
		"rdma_resolve_addr": &lib.resolveAddr, "rdma_resolve_route": &lib.resolveRoute,
		"rdma_init_qp_attr": &lib.initQPAttr, "rdma_connect": &lib.connect, "rdma_establish": &lib.establish,
		"rdma_accept": &lib.accept, "rdma_reject": &lib.reject, "rdma_disconnect": &lib.disconnect,
		"rdma_join_multicast": &lib.join, "rdma_leave_multicast": &lib.leave,
	})
})

func link(library string, functions map[string]*function) error {
	lookUp, err := open(library)
	if err != nil {
		return err
	}
	for name, fn := range functions {
		if *fn = lookUp(name); *fn == 0 {
			return fmt.Errorf("%s has no %s; install rdma-core 32 or later", library, name)
		}
	}
	return nil
}
