/* The twin of the kernel that `gputape doctor` compiles. */
#include "simulated.h"

static void doctor(const struct sim_dispatch *dispatch)
{
	uint32_t *data =
		SIM_ARRAY(uint32_t, *(const uint64_t *)dispatch->arguments, dispatch->grid[0]);

	for (uint32_t i = 0; i < dispatch->grid[0]; i++)
		data[i] = 3 * data[i] + i;
}

SIM_TWIN("gputape_doctor", 8, doctor)
