package shape

import "reflect"

// A kind is a sort of type. Its number is part of the format.
type kind uint8

const (
	kindBool kind = iota + 1
	kindInt
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindFloat32
	kindFloat64
	kindComplex64
	kindComplex128
	kindString
	kindPointer
	kindSlice
	kindArray
	kindMap
	kindStruct
	kindBinary // marshals itself to bytes
	kindText   // marshals itself to text
)

// reflected has reflect's name for each kind that has one.
var reflected = [...]reflect.Kind{
	kindBool: reflect.Bool,
	kindInt:  reflect.Int, kindInt8: reflect.Int8, kindInt16: reflect.Int16, kindInt32: reflect.Int32, kindInt64: reflect.Int64,
	kindUint: reflect.Uint, kindUint8: reflect.Uint8, kindUint16: reflect.Uint16, kindUint32: reflect.Uint32, kindUint64: reflect.Uint64,
	kindFloat32: reflect.Float32, kindFloat64: reflect.Float64, kindComplex64: reflect.Complex64, kindComplex128: reflect.Complex128,
	kindString: reflect.String, kindPointer: reflect.Pointer, kindSlice: reflect.Slice,
	kindArray: reflect.Array, kindMap: reflect.Map, kindStruct: reflect.Struct,
}

func (k kind) scalar() bool { return kindBool <= k && k <= kindComplex128 }

func (k kind) marshals() bool { return k == kindBinary || k == kindText }
