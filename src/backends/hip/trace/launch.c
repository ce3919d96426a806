#include "backends/hip/trace/launch.h"

#include "backends/hip/trace/transfer.h"

static struct gt_hip_launch of_config(const struct gt_call *call)
{
	const struct gt_hip_launch_config *config = (const void *)call->args[0];
	struct gt_hip_launch launch = {.params = (void **)call->args[2],
				       .extra = (void **)gt_call_word(call, "extra")};

	if (!config)
		return launch;
	launch.function = (const void *)call->args[1];
	memcpy(launch.grid, config->grid, sizeof(launch.grid));
	memcpy(launch.block, config->block, sizeof(launch.block));
	launch.shared_bytes = config->shared_bytes;
	launch.has_attributes = config->attribute_count;
	return launch;
}

struct gt_hip_launch gt_hip_launch_of(const struct gt_call *call)
{
	const char *name = call->function->family;
	const uint64_t *args = call->args;

	if (strstr(name, "LaunchKernelEx"))
		return of_config(call);
	/* The other forms all begin with the function, the grid and the block. */
	if (!strstr(name, "Launch") || call->function->param_count < 10)
		return (struct gt_hip_launch){0};
	bool is_module = strstr(name, "Module"),
	     counts_items = is_module && !strstr(name, "hipModule");
	struct gt_hip_launch launch = {.function = (const void *)args[0],
				       .grid = {args[1], args[2], args[3]},
				       .block = {args[4], args[5], args[6]},
				       .shared_bytes = args[is_module ? 7 : 8],
				       .params = (void **)args[is_module ? 9 : 7],
				       .counts_items = counts_items,
				       .is_cooperative = strstr(name, "Cooperative")};

	if (call->function->param_count > 10) {
		launch.extra = (void **)gt_call_word(call, "extra");
		launch.events[0] = (hipEvent_t)gt_call_word(call, "startEvent");
		launch.events[1] = (hipEvent_t)gt_call_word(call, "stopEvent");
	}
	return launch;
}

bool gt_hip_launch_shape(const struct gt_call *call, struct gt_launch_shape *shape)
{
	struct gt_hip_launch launch = gt_hip_launch_of(call);
	const struct gt_hip_symbol *kernel = gt_hip_symbol(launch.function);

	if (!kernel)
		return false;
	*shape = (struct gt_launch_shape){.kernel = kernel->name,
					  .shared_bytes = launch.shared_bytes,
					  .stream = (uint64_t)gt_hip_stream_of(call)};
	for (int axis = 0; axis < 3; axis++) {
		uint64_t unit = launch.counts_items ? GT_MAX(launch.block[axis], 1) : 1;

		shape->grid[axis] = (launch.grid[axis] + unit - 1) / unit;
		shape->block[axis] = launch.block[axis];
	}
	return true;
}
