/* A stack becomes text only the first time that the thread is there. After that it costs a hash of
 * its frames. The modules are the objects in the frames of torch.nn.Module.__call__, and each is
 * named by looking for it among the submodules of the one that called it. */
#include "frameworks/places.h"

#include "frameworks/cache.h"
#include "host/stacks/python_frames.h"
#include "host/stacks/stacks.h"
#include "runtime/operators.h"
#include "runtime/process.h"

#include <errno.h>
#include <stdlib.h>

#define MODULE_DEPTH_LIMIT 64
/* Containers, such as a ModuleList, are never called: how many may lie between two that are. */
#define CONTAINER_DEPTH_LIMIT 4

uint64_t gt_python_position(void)
{
	static atomic_bool is_readable;

	if (GT_UNLIKELY(!is_readable)) {
		if (!gt_operators_in_python() || !gt_python_find())
			return 0;
		is_readable = true;
	}
	uintptr_t frame = gt_python_frames(NULL, gt_python_thread()).next;

	if (!frame)
		return 0;
	/* Whether this is an offset or a pointer, its low half changes with each instruction. */
	uint32_t instruction = GT_PEEK(uint32_t, NULL, frame + gt_python.layout->frame_position);

	return gt_hash_mix(gt_hash_mix(0, frame), instruction) | 1;
}

/* Appends the attributes that lead from `parent` to `module` in just so many steps. */
static bool add_attributes(struct gt_buffer *path, struct gt_peek *peek, uintptr_t parent,
			   uintptr_t module, int steps)
{
	uintptr_t submodules = gt_python_attribute(peek, parent, "_modules");
	size_t size = path->size;

	for (struct gt_python_item item = {0}; gt_python_dict_next(peek, submodules, &item);) {
		if (steps == 1 && item.value != module)
			continue;
		gt_buffer_byte(path, '.');
		gt_python_string_describe(path, peek, item.key);
		if (steps == 1 || add_attributes(path, peek, item.value, module, steps - 1))
			return true;
		path->size = size;
	}
	return false;
}

static __attribute__((noinline)) uint32_t name_module(uint32_t parent_path, uintptr_t parent,
						      uintptr_t module)
{
	struct gt_peek *peek = calloc(1, sizeof(*peek));
	struct gt_buffer path = {.failed = !peek};
	bool is_found = false;

	if (parent_path)
		gt_buffer_text(&path, gt_tape_writer_text(gt_process_tape(), parent_path));
	for (int steps = 1; peek && parent_path && !is_found && steps <= CONTAINER_DEPTH_LIMIT;
	     steps++)
		is_found = add_attributes(&path, peek, parent, module, steps);
	if (peek && !is_found) {
		gt_buffer_text(&path, parent_path ? "." : "");
		gt_peek_reset(peek);
		gt_python_class_describe(&path, peek, module);
	}
	path.failed |= peek && peek->failed;
	free(peek);
	return gt_label_store(&path);
}

/* An object may take the address of one that was freed. */
static inline uint64_t mix_module(uint64_t hash, uintptr_t module)
{
	return gt_hash_mix(gt_hash_mix(hash, module),
			   gt_peek_word(NULL, module + gt_python.layout->header + GT_PY_TYPE));
}

/* `calls` has the innermost first. */
static uint32_t find_module(struct gt_places *places, const uintptr_t *calls, size_t count)
{
	uint32_t path = 0;

	for (uintptr_t parent = 0; count--; parent = calls[count]) {
		uint64_t *known = gt_cache_slot(
			&places->modules, mix_module(gt_hash_mix(0, parent), calls[count]), path);

		if (!known)
			return 0;
		if (!*known)
			*known = gt_cache_pair(name_module(path, parent, calls[count]), 0);
		path = gt_cache_first(*known);
	}
	return path;
}

static __attribute__((noinline)) uint32_t name_stack(void)
{
	struct gt_buffer text = {0};

	gt_python_stack_describe(&text);
	text.size -= text.size > 0; /* The last line's end. */
	return gt_label_store(&text);
}

/* Once its code is known, no frame needs a look at its name. The class keeps that code alive. */
static inline bool calls_module(struct gt_places *places, const struct gt_python_frame *frame)
{
	if (GT_UNLIKELY(!places->module_call) &&
	    gt_python_frame_runs(frame, "_wrapped_call_impl", "nn/modules/module.py"))
		places->module_call = frame->code;
	return places->module_call == frame->code;
}

struct gt_program_place gt_places_find(struct gt_places *places)
{
	struct gt_python_frame frame = gt_python_frames(NULL, gt_python_thread());
	uintptr_t calls[MODULE_DEPTH_LIMIT];
	uint64_t frames_hash = 0, modules_hash = 0;
	size_t count = 0;

	for (size_t depth = 0; depth <= GT_STACK_FRAME_LIMIT && gt_python_frame_next(NULL, &frame);
	     depth++) {
		frames_hash = gt_python_frame_hash(frames_hash, &frame);
		if (count < MODULE_DEPTH_LIMIT && calls_module(places, &frame) &&
		    (calls[count] = gt_python_first_argument(&frame)))
			modules_hash = mix_module(modules_hash, calls[count++]);
	}
	int saved_errno = errno;
	uint64_t *known = gt_cache_slot(&places->by_frames, frames_hash, modules_hash);

	if (GT_UNLIKELY(known && !*known))
		*known = gt_cache_pair(name_stack(), find_module(places, calls, count));
	errno = saved_errno;
	return known ? (struct gt_program_place){gt_cache_first(*known), gt_cache_second(*known)}
		     : (struct gt_program_place){0};
}

void gt_places_finish(struct gt_places *places)
{
	gt_map_finish(&places->by_frames);
	gt_map_finish(&places->modules);
}
