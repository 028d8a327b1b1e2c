package jit

import (
	"slices"
	"strings"
)

// scalar is a type that Go and C share.
type scalar struct {
	id              byte
	goName, cName   string
	bytes           int
	isFloat, signed bool
	otherCNames     string // with commas between them
}

var (
	float32Scalar = &scalar{1, "float32", "float", 4, true, true, ""}
	float64Scalar = &scalar{2, "float64", "double", 8, true, true, ""}
	int8Scalar    = &scalar{3, "int8", "int8_t", 1, false, true, "signed char"}
	int16Scalar   = &scalar{4, "int16", "int16_t", 2, false, true, "short,short int"}
	int32Scalar   = &scalar{5, "int32", "int32_t", 4, false, true, "int"}
	int64Scalar   = &scalar{6, "int64", "int64_t", 8, false, true, "long,long int,long long,long long int,ptrdiff_t,intptr_t"}
	uint8Scalar   = &scalar{7, "uint8", "uint8_t", 1, false, false, "unsigned char,char"}
	uint16Scalar  = &scalar{8, "uint16", "uint16_t", 2, false, false, "unsigned short"}
	uint32Scalar  = &scalar{9, "uint32", "uint32_t", 4, false, false, "unsigned,unsigned int"}
	uint64Scalar  = &scalar{10, "uint64", "uint64_t", 8, false, false, "unsigned long,unsigned long long,size_t,uintptr_t"}
	boolScalar    = &scalar{11, "bool", "bool", 1, false, false, "_Bool"}

	scalars = []*scalar{
		float32Scalar, float64Scalar, int8Scalar, int16Scalar, int32Scalar, int64Scalar,
		uint8Scalar, uint16Scalar, uint32Scalar, uint64Scalar, boolScalar,
	}
)

// scalarNamed returns the type that these words of C spell.
func scalarNamed(words []string) (*scalar, bool) {
	name := strings.Join(words, " ")
	for _, s := range scalars {
		if name == s.cName || name != "" && slices.Contains(strings.Split(s.otherCNames, ","), name) {
			return s, true
		}
	}
	return nil, false
}
