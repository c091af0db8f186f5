#include "rows/real.cuh"

// The result's type. Sums that another launch will add up stay in REAL.
#ifndef OUT
#define OUT REAL
#endif
