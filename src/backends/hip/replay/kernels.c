/* Code is checked before HIP sees it, since HIP ends the process over code that it cannot use. */
#include "backends/hip/bundle.h"
#include "backends/hip/replay/state.h"
#include "backends/hsa/code_object.h"

#include <inttypes.h>
#include <stdlib.h>

struct hip_module {
	hipModule_t module;
	struct gt_replay_device *device;
	const struct gt_hip_properties *properties; /* Of that device. */
	struct gt_buffer image;			    /* HIP goes on reading it. */
	struct gt_hsa_code facts;
};

struct hip_kernel {
	hipFunction_t function;
	uint64_t code;
	const struct gt_hsa_kernel *facts;
	const struct gt_hsa_param *params;
};

void gt_hip_code_destroy(struct gt_hip_replay *replay, uint64_t id)
{
	struct hip_module *code = (struct hip_module *)gt_map_get(&replay->codes, id, 0);

	if (!code)
		return;
	for (struct gt_map_entry *entry = NULL; (entry = gt_map_next(&replay->kernels, entry));) {
		if (entry->value && ((struct hip_kernel *)entry->value)->code == id) {
			free((void *)entry->value);
			entry->value = 0;
		}
	}
	gt_relocations_drop_code(&replay->relocations, id);
	if (code->module)
		gt_hip.hipModuleUnload(code->module);
	gt_buffer_finish(&code->image);
	gt_hsa_code_finish(&code->facts);
	free(code);
	gt_map_remove(&replay->codes, id, 0);
}

static int fail_unfit(const struct hip_module *code, const struct gt_hip_bundle *bundle,
		      struct gt_error *err)
{
	struct gt_buffer targets = {0};

	gt_buffer_text(&targets, code->facts.target ? code->facts.target : "");
	for (size_t i = 0; !code->facts.target && i < bundle->entries.count; i++)
		gt_buffer_printf(&targets, "%s%.*s", i ? ", " : "",
				 (int)GT_MIN(bundle->entries.items[i].target.size, 64),
				 bundle->entries.items[i].target.bytes);
	gt_error_set(err, "the code is for %.400s, and this GPU is %s (%s)",
		     gt_buffer_string(&targets), code->properties->name, code->properties->target);
	gt_buffer_finish(&targets);
	return -1;
}

/* HIP gets the bundle unpacked, so that an older one can replay what a newer one recorded. */
static int load_bundle(struct hip_module *code, const struct gt_hip_bundle *bundle,
		       struct gt_error *err)
{
	const char *target = code->properties->target;
	const struct gt_hip_bundle_entry *entry = gt_hip_bundle_entry_for(bundle, target);

	if (entry)
		GT_TRY(gt_hsa_code_read(&code->facts, entry->code, err));
	if (!entry ||
	    !gt_hip_target_fits((struct gt_text){code->facts.target, strlen(code->facts.target)},
				target))
		return fail_unfit(code, bundle, err);
	gt_buffer_append(&code->image, bundle->plain.bytes, bundle->plain.size);
	if (code->image.failed)
		return gt_fail_memory(err);
	return GT_HIP_CALL(hipModuleLoadData, &code->module, code->image.data);
}

int gt_hip_load_code(void *state, const struct gt_op *op, const void *bytes, struct gt_error *err)
{
	struct gt_hip_replay *replay = state;
	struct hip_module *code = calloc(1, sizeof(*code));
	struct gt_hip_bundle bundle = {0};

	gt_hip_code_destroy(replay, op->code_image.id);
	if (!code || !gt_map_set(&replay->codes, op->code_image.id, 0, (uint64_t)code)) {
		free(code);
		return gt_fail_memory(err);
	}
	int status =
		gt_replay_use_device(&replay->streams, op->code_image.device, &code->device, err);

	code->properties = &replay->properties[code->device->ordinal];
	if (!status)
		status = gt_hip_bundle_open(&bundle, bytes, op->code_image.size, err);
	if (!status)
		status = load_bundle(code, &bundle, err);
	gt_hip_bundle_finish(&bundle);
	if (status)
		gt_hip_code_destroy(replay, op->code_image.id);
	return status;
}

static int use_code(struct gt_hip_replay *replay, uint64_t id, struct hip_module **code,
		    struct gt_error *err)
{
	*code = (struct hip_module *)gt_map_get(&replay->codes, id, 0);
	if (!*code)
		return gt_fail(err, "its code could not be loaded");
	return GT_HIP_CALL(hipSetDevice, (*code)->device->ordinal);
}

int gt_hip_define_kernel(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	struct hip_kernel kernel = {.code = op->kernel.code};
	struct hip_module *code;

	GT_TRY(use_code(replay, op->kernel.code, &code, err));
	kernel.facts = gt_hsa_code_kernel(&code->facts, op->kernel.name);
	if (!kernel.facts)
		return gt_fail(err, "the code has no kernel named '%s'", op->kernel.name);
	kernel.params = kernel.facts->param_count
				? &code->facts.params.items[kernel.facts->first_param]
				: NULL;
	GT_TRY(GT_HIP_CALL(hipModuleGetFunction, &kernel.function, code->module, op->kernel.name));
	uint64_t *slot = gt_map_put(&replay->kernels, op->kernel.id, 0);

	if (!slot || (!*slot && !(*slot = (uint64_t)malloc(sizeof(kernel)))))
		return gt_fail_memory(err);
	*(struct hip_kernel *)*slot = kernel;
	return 0;
}

int gt_hip_define_global(struct gt_hip_replay *replay, const struct gt_op *op, struct gt_error *err)
{
	const struct gt_hsa_variable *variable;
	struct hip_module *code;
	void *address;
	size_t size;

	GT_TRY(use_code(replay, op->global.code, &code, err));
	variable = gt_hsa_code_variable(&code->facts, op->global.name);
	if (!variable || variable->size < op->global.size)
		return gt_fail(err, "the code has no variable '%s' of %" PRIu64 " bytes",
			       op->global.name, op->global.size);
	GT_TRY(GT_HIP_CALL(hipModuleGetGlobal, &address, &size, code->module, op->global.name));
	return gt_relocations_add(&replay->relocations,
				  (struct gt_relocation){op->global.address, (uint64_t)address,
							 op->global.size, op->global.code,
							 code->device},
				  err);
}

/* The kernel's argument buffer, and a pointer into it for each parameter. */
struct arguments {
	char *bytes;
	size_t size;
	void **params;
	bool is_packed, is_cooperative;
};

static int lay_out(struct arguments *out, const struct hip_kernel *kernel, struct gt_text tail,
		   struct gt_error *err)
{
	size_t count = 0, wanted = kernel->facts->param_count;

	out->size = kernel->facts->argument_bytes;
	for (const struct gt_argument *given = NULL; (given = gt_argument_next(tail, given));) {
		if (given->kind == GT_ARGUMENT_ATTRIBUTE) {
			out->is_cooperative |= given->key == GT_HIP_COOPERATIVE;
		} else if (given->key == GT_HIP_PACKED_ARGUMENTS) {
			out->is_packed = true;
			out->size = GT_MAX(out->size, given->size);
			memcpy(out->bytes, given->words, given->size);
		} else if (count++ < wanted) {
			const struct gt_hsa_param *param = &kernel->params[count - 1];

			if (given->size != param->size)
				return gt_fail(
					err,
					"parameter %zu of %s takes %u bytes, and the launch has %u",
					count - 1, kernel->facts->name, param->size, given->size);
			out->params[count - 1] =
				memcpy(out->bytes + param->offset, given->words, given->size);
		}
	}
	if (!out->is_packed && count != wanted)
		return gt_fail(err, "%s takes %zu parameters, and the launch has %zu",
			       kernel->facts->name, wanted, count);
	return 0;
}

static int dispatch(const struct hip_kernel *kernel, const struct gt_op *op,
		    struct arguments *arguments, struct gt_replay_stream stream, bool timed,
		    struct gt_error *err)
{
	void *packed[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments->bytes,
			  HIP_LAUNCH_PARAM_BUFFER_SIZE, &arguments->size, HIP_LAUNCH_PARAM_END};
	void **params = arguments->is_packed ? NULL : arguments->params,
	     **extra = params ? NULL : packed;
	const uint64_t *grid = op->launch.grid, *block = op->launch.block,
		       shared = op->launch.shared_bytes;
	uint64_t items[3];

	for (int axis = 0; axis < 3; axis++) {
		items[axis] = grid[axis] * (op->launch.dimensions ? 1 : block[axis]);
		if ((grid[axis] | block[axis] | items[axis] | shared) > UINT32_MAX)
			return gt_fail(err, "the launch is larger than HIP allows");
	}
	if (!arguments->is_cooperative && (timed || op->launch.dimensions))
		return gt_hip_check(gt_hip.launch_items(kernel->function, items[0], items[1],
							items[2], block[0], block[1], block[2],
							shared, stream.handle, params, extra,
							timed ? stream.device->began : NULL,
							timed ? stream.device->ended : NULL, 0),
				    "hipExtModuleLaunchKernel", err);
	if (!arguments->is_cooperative)
		return GT_HIP_CALL(hipModuleLaunchKernel, kernel->function, grid[0], grid[1],
				   grid[2], block[0], block[1], block[2], shared, stream.handle,
				   params, extra);
	if (!gt_hip.launch_cooperative)
		return gt_fail(err, "a cooperative launch needs HIP 5.5 or later");
	if (timed)
		GT_TRY(GT_HIP_CALL(hipEventRecord, stream.device->began, stream.handle));
	GT_TRY(GT_HIP_CALL(launch_cooperative, kernel->function, grid[0], grid[1], grid[2],
			   block[0], block[1], block[2], shared, stream.handle, params));
	return timed ? GT_HIP_CALL(hipEventRecord, stream.device->ended, stream.handle) : 0;
}

int gt_hip_launch(void *state, const struct gt_op *op, struct gt_replay_stream stream, bool timed,
		  struct gt_error *err)
{
	const struct gt_hip_replay *replay = state;
	const struct hip_kernel *kernel =
		(const void *)gt_map_get(&replay->kernels, op->launch.kernel, 0);

	if (!kernel)
		return gt_fail(err, "the kernel's code has been unloaded");
	size_t list_size = kernel->facts->param_count * sizeof(void *);
	char *storage = calloc(1, list_size + kernel->facts->argument_bytes + op->tail.size + 1);

	if (!storage)
		return gt_fail_memory(err);
	struct arguments arguments = {.bytes = storage + list_size, .params = (void **)storage};
	int status = lay_out(&arguments, kernel, op->tail, err);

	gt_relocate_words(&replay->relocations, GT_TO_REPLAY, 0, arguments.bytes, arguments.size);
	if (!status)
		status = dispatch(kernel, op, &arguments, stream, timed, err);
	free(storage);
	return status;
}
