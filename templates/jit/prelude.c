#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
