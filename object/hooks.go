package object

import (
	"github.com/darter-rdma/darter"
	"github.com/darter-rdma/darter/internal/msg/loan"
)

// What package darter offers to this one alone.
var (
	lenderOf   = loan.OfPeer.(func(*darter.Peer) loan.Lender)
	borrowerOf = loan.OfClaim.(func(*darter.Claim) loan.Borrower)
	nodeOf     = loan.NodeOf.(func(*darter.Peer) *darter.Node)
)
