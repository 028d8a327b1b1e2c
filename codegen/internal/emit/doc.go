// Package emit turns IR expressions, stores and reductions into C statements.
// It is the part of code generation that all back ends share; they decide the
// loops. The code that it emits calls the helpers in the templates' scalar.c,
// and with lanes those in vector.c and math.c.
package emit
