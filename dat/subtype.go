package dat

// A Subtype refines a [Code]. The values are DAT's. Those that name an argument or a handle by its
// position count as the C function does.
type Subtype uint16

// The subtypes, in groups by the code that they refine.
const (
	NoSubtype Subtype = iota
	SubInterrupted

	SubResourceMemory // of ErrInsufficientResources
	SubResourceDevice
	SubResourceEP
	SubResourceEVD
	SubResourceProtectionDomain
	SubResourceMemoryRegion
	SubResourceErrorHandler
	SubResourceCredits
	SubResourceSRQ

	SubHandleIA // of ErrInvalidHandle
	SubHandleEP
	SubHandleLMR
	SubHandleRMR
	SubHandlePZ
	SubHandlePSP
	SubHandleRSP
	SubHandleCR
	SubHandleCNO
	SubHandleEVDCR
	SubHandleEVDRequest
	SubHandleEVDRecv
	SubHandleEVDConnect
	SubHandleEVDAsync
	SubHandleSRQ
	SubHandleCSP
	SubHandle1
	SubHandle2
	SubHandle3
	SubHandle4
	SubHandle5
	SubHandle6
	SubHandle7
	SubHandle8
	SubHandle9
	SubHandle10

	SubArg1 // of ErrInvalidParameter
	SubArg2
	SubArg3
	SubArg4
	SubArg5
	SubArg6
	SubArg7
	SubArg8
	SubArg9
	SubArg10

	SubEPUnconnected // of ErrInvalidState
	SubEPActivePending
	SubEPPassivePending
	SubEPTentativePending
	SubEPConnected
	SubEPDisconnected
	SubEPReserved
	SubEPCompletionPending
	SubEPDisconnectPending
	SubEPProviderControl
	SubEPNotReady
	SubEPRecvWatermark
	SubEPPZ
	SubEPEVDRequest
	SubEPEVDRecv
	SubEPEVDConnect
	SubEPUnconfigured
	SubEPUnconfiguredReserved
	SubEPUnconfiguredPassive
	SubEPUnconfiguredTentative
	SubCNOInUse
	SubCNODead
	SubEVDOpen
	SubEVDEnabled
	SubEVDDisabled
	SubEVDWaitable
	SubEVDUnwaitable
	SubEVDInUse
	SubEVDConfigNotify
	SubEVDConfigSolicited
	SubEVDConfigThreshold
	SubEVDWaiter
	SubEVDAsync
	SubIAInUse
	SubLMRInUse
	SubLMRFree
	SubPZInUse
	SubPZFree
	SubSRQOperational
	SubSRQError
	SubSRQInUse
	SubSRQShutdown

	SubPrivilegesRead // of ErrPrivilegesViolation
	SubPrivilegesWrite
	SubPrivilegesRDMARead
	SubPrivilegesRDMAWrite

	SubProtectionRead // of ErrProtectionViolation
	SubProtectionWrite
	SubProtectionRDMARead
	SubProtectionRDMAWrite

	SubAddressUnsupported // of ErrInvalidAddress
	SubAddressUnreachable
	SubAddressMalformed

	SubNameNotRegistered // of ErrProviderNotFound
	SubMajorNotFound
	SubMinorNotFound
	SubThreadSafetyNotFound
)
