/* Code goes into the recording when a launch first needs it. */
#include "backends/hip/bundle.h"
#include "backends/hip/encoding.h"
#include "backends/hsa/code_object.h"
#include "compat/hrr/translation.h"
#include "replay/walk.h"

/* Returns its index plus 1, or 0. */
static uint64_t add_code(struct gt_hrr_translation *it, struct gt_hrr_hash hash,
			 enum gt_hrr_store store)
{
	uint64_t *number = gt_map_put(&it->code_by_hash, hash.low, hash.high);

	if (number && !*number && gt_array_push(&it->codes)) {
		*number = it->codes.count;
		it->codes.items[*number - 1] = (struct gt_hrr_code){.hash = hash, .store = store};
	}
	it->out_of_memory |= !number || !*number;
	return number ? *number : 0;
}

void gt_hrr_add_code_object(void *context, struct gt_hrr_hash hash)
{
	add_code(context, hash, GT_HRR_CODE_OBJECTS);
}

int gt_hrr_load_code(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	bool is_bundle = it->record->api == GT_HRR___hipRegisterFatBinary;
	uint64_t number =
		call->data.low | call->data.high
			? add_code(it, call->data, is_bundle ? GT_HRR_BLOBS : GT_HRR_CODE_OBJECTS)
			: 0;

	if (number)
		it->codes.items[number - 1].loads++;
	gt_hrr_set(it, GT_HRR_MODULE_HANDLE, call->handle, number);
	return 0;
}

int gt_hrr_unload_code(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	uint64_t number = gt_hrr_get(it, GT_HRR_MODULE_HANDLE, call->handle);

	if (number && !--it->codes.items[number - 1].loads)
		it->codes.items[number - 1].generation++;
	gt_hrr_set(it, GT_HRR_MODULE_HANDLE, call->handle, 0);
	return 0;
}

static int index_kernels(struct gt_hrr_translation *it, size_t index)
{
	struct gt_hip_bundle bundle = {0};
	int status = gt_hrr_fetch(it, it->codes.items[index].store, it->codes.items[index].hash);

	if (!status)
		status = gt_hip_bundle_open(&bundle, it->file.data, it->file.size, it->err);
	for (size_t i = 0; !status && i < bundle.entries.count; i++) {
		struct gt_hsa_code code = {0};

		status = gt_hsa_code_read(&code, bundle.entries.items[i].code, it->err);
		for (size_t k = 0; !status && k < code.kernels.count; k++) {
			const char *text = code.kernels.items[k].name;
			gt_name name = gt_names_add(&it->names, text, strlen(text));

			if (!gt_hrr_get(it, GT_HRR_CODE_OF_NAME, name))
				gt_hrr_set(it, GT_HRR_CODE_OF_NAME, name, index + 1);
		}
		gt_hsa_code_finish(&code);
	}
	gt_hip_bundle_finish(&bundle);
	return status;
}

/* A launch that names no code takes the first that has its kernel. Returns as add_code does. */
static uint64_t find_code(struct gt_hrr_translation *it, struct gt_hrr_hash hash, gt_name name)
{
	uint64_t number = gt_map_get(&it->code_by_hash, hash.low, hash.high);
	struct gt_error note;

	while (!number && !(number = gt_hrr_get(it, GT_HRR_CODE_OF_NAME, name)) &&
	       it->indexed_codes < it->codes.count) {
		if (index_kernels(it, it->indexed_codes++) == 0)
			continue;
		gt_error_set(&note, "some code cannot be read: %s", it->err->message);
		gt_tape_writer_note(it->out.writer, GT_NOTE_WARNING, note.message);
		if (!it->code_problem.message[0])
			gt_error_set(&it->code_problem, "; %s", note.message);
	}
	return number;
}

/* Both return an id, or 0. */
static uint64_t define_code(struct gt_hrr_translation *it, uint64_t number, uint64_t device)
{
	const struct gt_hrr_code *code = &it->codes.items[number - 1];
	uint64_t key = number * GT_WALK_DEVICE_LIMIT + device;
	uint64_t id = gt_map_get(&it->code_ids, key, code->generation);

	if (id || gt_hrr_fetch(it, code->store, code->hash) < 0)
		return id;
	it->out_of_memory |= !gt_map_set(&it->code_ids, key, code->generation, id = ++it->last_id);
	it->tail.size = 0;
	gt_payload_add(&it->tail, it->out.writer, it->file.data, it->file.size);
	gt_hrr_emit(it, (struct gt_op){GT_OP_CODE, .tail = {it->tail.data, it->tail.size},
				       .code_image = {id, device, it->file.size, "", ""}});
	return id;
}

static uint64_t define_kernel(struct gt_hrr_translation *it, const struct gt_hrr_call *call,
			      uint64_t device)
{
	gt_name name = gt_names_add(&it->names, call->launch.name.bytes, call->launch.name.size);
	const char *text = gt_names_get(&it->names, name).bytes;
	uint64_t number = find_code(it, call->data, name);
	uint64_t code = number ? define_code(it, number, device) : 0;
	uint64_t id = gt_map_get(&it->kernel_ids, code, name);

	if (!number)
		gt_error_set(it->err, "no code in the archive has the kernel '%.300s'%s", text,
			     it->code_problem.message);
	if (id || !code)
		return id;
	it->out_of_memory |= !gt_map_set(&it->kernel_ids, code, name, id = ++it->last_id);
	gt_hrr_emit(it, (struct gt_op){GT_OP_KERNEL, .kernel = {id, code, text}});
	return id;
}

static void put_arguments(struct gt_hrr_translation *it, struct gt_text rest)
{
	struct gt_hrr_argument argument;

	it->tail.size = 0;
	while (gt_hrr_next_argument(&rest, &argument)) {
		bool is_pointer = argument.kind == GT_HRR_ARGUMENT_POINTER &&
				  argument.bytes.size == sizeof(uint64_t);

		if (argument.kind != GT_HRR_ARGUMENT_HIDDEN)
			gt_argument_add(&it->tail,
					is_pointer ? GT_ARGUMENT_POINTER : GT_ARGUMENT_VALUE, 0,
					argument.bytes.bytes, argument.bytes.size);
	}
	if (strstr(gt_hrr_api_name(it->record->api), "Cooperative"))
		gt_argument_add(&it->tail, GT_ARGUMENT_ATTRIBUTE, GT_HIP_COOPERATIVE, "", 0);
}

int gt_hrr_launch(struct gt_hrr_translation *it, const struct gt_hrr_call *call)
{
	const struct gt_hrr_stream *stream = gt_hrr_stream(it, call->stream);
	struct gt_op op = {GT_OP_LAUNCH,
			   .launch = {stream->id, define_kernel(it, call, stream->device),
				      .shared_bytes = call->launch.shared_bytes}};
	struct gt_hrr_snapshot snapshot;

	if (!op.launch.kernel)
		return -1;
	for (struct gt_text rest = call->launch.snapshots; gt_hrr_next_snapshot(&rest, &snapshot);)
		if (!snapshot.is_unchanged && gt_hrr_restore(it, stream->id, snapshot.address,
							     snapshot.size, snapshot.data) < 0)
			return -1;
	if (call->launch.attribute_count)
		gt_hrr_leave_out(it, "it is launched without its attributes");
	for (int axis = 0; axis < 3; axis++) {
		op.launch.grid[axis] = call->launch.grid[axis];
		op.launch.block[axis] = call->launch.block[axis];
	}
	op.launch.dimensions = it->record->api == GT_HRR_hipExtModuleLaunchKernel ? 3 : 0;
	put_arguments(it, call->launch.arguments);
	op.tail = (struct gt_text){it->tail.data, it->tail.size};
	gt_hrr_submit(it, call, op);
	return 0;
}
