#include "host/patcher/stubs.h"

#include "base/hash.h"

#include <stdlib.h>

#define IMAGE_LIMIT (UINT32_C(120) << 20)
/* A tape's reader demangles nothing longer, and no person reads it. */
#define NAME_LIMIT 16384

/* clang-format off */
/* Every stub goes through this. It changes no flag. */
static const uint8_t gate[] = {
	0x51,				/* push rcx */
	0x48, 0x8b, 0x0d, 0, 0, 0, 0,	/* mov rcx, [rip + enter] */
	0xe3, 0x02,			/* jrcxz past the next */
	0xff, 0xe1,			/* jmp rcx */
	0x59,				/* pop rcx */
	0x4c, 0x89, 0x5c, 0x24, 0xf8,	/* mov [rsp-8], r11 */
	0x41, 0x5b,			/* pop r11 */
	0xff, 0x64, 0x24, 0xf0,		/* jmp [rsp-16] */
};

static const uint8_t stub[] = {
	0x41, 0x53,			/* push r11 */
	0x4c, 0x8d, 0x1d, 5, 0, 0, 0,	/* lea r11, [rip + body] */
	0xe9, 0, 0, 0, 0,		/* jmp gate */
};
/* clang-format on */

enum {
	GATE_OFFSET = sizeof(struct gt_image),
	GATE_LOAD_END = GATE_OFFSET + 8,
	PROBE_BEFORE_STUB = GT_PROBE_BEFORE_BODY - sizeof(stub),
};

static void put_distance(struct gt_buffer *bytes, size_t field, size_t from, size_t to)
{
	if (!bytes->failed)
		memcpy(bytes->data + field, &(uint32_t){(uint32_t)(to - from)}, 4);
}

static void pad(struct gt_buffer *bytes, size_t size)
{
	while (bytes->size < size && !bytes->failed)
		gt_buffer_byte(bytes, (char)0xcc);
}

static void add_stub(struct gt_stubs *stubs, const struct gt_module *module,
		     const struct gt_module_function *function)
{
	struct gt_text code = gt_elf_memory(&module->elf, function->address, PF_X);
	struct gt_buffer *bytes = &stubs->image.bytes;
	struct gt_patch *patch = gt_array_push(&stubs->patches);

	pad(bytes, (bytes->size + 7) / 8 * 8 + PROBE_BEFORE_STUB);
	if (patch)
		*patch = (struct gt_patch){function->address,
					   gt_hash(code.bytes, function->displaced),
					   (uint32_t)function->displaced, (uint32_t)bytes->size};
	bytes->failed |= !patch;
	gt_buffer_append(bytes, stub, sizeof(stub));
	put_distance(bytes, bytes->size - 4, bytes->size, GATE_OFFSET);
	gt_displace(&stubs->image, code, function);
}

static size_t probe_offset(const struct gt_stubs *stubs, size_t index)
{
	return stubs->patches.items[index].stub - PROBE_BEFORE_STUB;
}

static void add_unwind_probes(struct gt_stubs *stubs, const struct gt_module *module)
{
	for (size_t i = 0; i < module->unwind_probes.count; i++) {
		const struct gt_unwind_probe *unwind_probe = &module->unwind_probes.items[i];
		const struct gt_module_function *function =
			gt_module_function_at(module, unwind_probe->place.address);

		if (function && function->is_patched)
			continue;
		add_stub(stubs, module, &unwind_probe->place);
		if (!stubs->image.bytes.failed)
			put_distance(&stubs->image.bytes,
				     probe_offset(stubs, stubs->patches.count - 1), 0,
				     (size_t)unwind_probe->probe_name);
	}
}

static void add_names(struct gt_stubs *stubs, const struct gt_module *module)
{
	struct gt_buffer *bytes = &stubs->image.bytes;

	for (size_t i = 0, index = 0; i < module->functions.count && bytes->size < IMAGE_LIMIT;
	     i++) {
		const struct gt_module_function *function = &module->functions.items[i];

		if (!function->is_patched)
			continue;
		size_t probe = probe_offset(stubs, index++);

		put_distance(bytes, probe + offsetof(struct gt_function_probe, name), probe,
			     bytes->size);
		gt_buffer_append(bytes, function->name, strnlen(function->name, NAME_LIMIT));
		gt_buffer_byte(bytes, '\0');
	}
}

static void link_data(struct gt_stubs *stubs)
{
	struct gt_buffer *bytes = &stubs->image.bytes;
	size_t data = gt_page_up(bytes->size);

	put_distance(bytes, GATE_LOAD_END - 4, GATE_LOAD_END, data);
	for (size_t i = 0; i < stubs->patches.count; i++)
		put_distance(bytes,
			     probe_offset(stubs, i) + offsetof(struct gt_function_probe, word),
			     probe_offset(stubs, i),
			     data + offsetof(struct gt_image_data, words) + i * sizeof(uint64_t));
}

int gt_stubs_make(struct gt_stubs *stubs, const struct gt_module *module, char *const *settings,
		  struct gt_error *err)
{
	struct gt_buffer *bytes = &stubs->image.bytes;
	struct gt_image header = {.version = GT_IMAGE_VERSION};

	pad(bytes, GATE_OFFSET);
	gt_buffer_append(bytes, gate, sizeof(gate));
	for (size_t i = 0; i < module->functions.count; i++)
		if (module->functions.items[i].is_patched)
			add_stub(stubs, module, &module->functions.items[i]);
	stubs->function_count = stubs->patches.count;
	if (stubs->function_count)
		add_unwind_probes(stubs, module);
	if (bytes->failed)
		return gt_fail_memory(err);
	add_names(stubs, module);
	header.settings = (uint32_t)bytes->size;
	for (; *settings; settings++)
		gt_buffer_append(bytes, *settings, strlen(*settings) + 1);
	gt_buffer_byte(bytes, '\0');
	link_data(stubs);
	if (bytes->failed)
		return gt_fail_memory(err);
	if (bytes->size >= IMAGE_LIMIT)
		return gt_fail(err,
			       "%s: the stubs and names take over 120 MiB; select fewer functions",
			       module->elf.path);
	header.function_count = (uint32_t)stubs->patches.count;
	header.size = (uint32_t)bytes->size;
	memcpy(bytes->data, &header, sizeof(header));
	return 0;
}

void gt_stubs_finish(struct gt_stubs *stubs)
{
	gt_buffer_finish(&stubs->image.bytes);
	free(stubs->image.fixups.items);
	free(stubs->patches.items);
}
