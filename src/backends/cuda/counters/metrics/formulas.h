/* How the portable counters are made of NVIDIA's metrics. */
#ifndef GT_BACKENDS_CUDA_COUNTERS_METRICS_FORMULAS_H
#define GT_BACKENDS_CUDA_COUNTERS_METRICS_FORMULAS_H

#include "base/measurements.h"

#include <stdbool.h>

#define GT_FORMULA_TERMS 12

/* A sum of those terms that the chip has. */
struct gt_cuda_formula {
	struct gt_cuda_term {
		double factor;
		const char *metric; /* NULL after the last. */
	} terms[GT_FORMULA_TERMS + 1];
	bool takes_first_only;
};

extern const struct gt_cuda_formula gt_cuda_formulas[GT_PORTABLE_COUNT];

#endif
