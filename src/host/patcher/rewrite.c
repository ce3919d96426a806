/* Nothing in the original moves. Two segments follow it: new program headers, dynamic names and the
 * image in the first; the image's data, and the dynamic table if that has no room, in the second.
 */
#include "host/patcher/rewrite.h"

#include "base/file.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define ADDED_SEGMENTS 3

struct rewrite {
	int fd;
	const struct gt_elf *elf;
	struct gt_buffer strings;
	struct gt_buffer dynamic;
	bool moves_dynamic;
	uint64_t address; /* Of the first new segment. */
	uint64_t offset;
	/* From the start of that. */
	uint64_t strings_at;
	uint64_t image_at;
	uint64_t data_at;
	uint64_t dynamic_at;
	uint64_t end;
	int failure;
};

static void put(struct rewrite *rewrite, uint64_t offset, const void *bytes, size_t size)
{
	if (!rewrite->failure && gt_pwrite_all(rewrite->fd, bytes, size, offset) < 0)
		rewrite->failure = errno;
}

static uint64_t offset_of(const struct rewrite *rewrite, const void *original)
{
	return (uint64_t)((const char *)original - rewrite->elf->file.bytes);
}

static size_t headers_size(const struct gt_elf *elf)
{
	return (elf->file.header.e_phnum + ADDED_SEGMENTS) * sizeof(Elf64_Phdr);
}

static void choose_place(struct rewrite *rewrite)
{
	const struct gt_elf *elf = rewrite->elf;
	const Elf64_Phdr *first = gt_elf_segment(elf, PT_LOAD);
	uint64_t base = first->p_vaddr - first->p_offset;

	for (size_t i = 0; i < elf->file.header.e_phnum; i++)
		if (elf->segments[i].p_type == PT_LOAD)
			rewrite->address =
				gt_page_up(elf->segments[i].p_vaddr + elf->segments[i].p_memsz);
	rewrite->offset = gt_page_up(elf->file.size);
	/* Before Linux 5.18 the kernel takes an executable's headers to be as far into memory as
	 * into the file. What this skips is a hole in the file. */
	if (gt_elf_segment(elf, PT_INTERP) && first->p_vaddr >= first->p_offset) {
		rewrite->offset = GT_MAX(rewrite->offset, rewrite->address - base);
		rewrite->address = base + rewrite->offset;
	}
	rewrite->strings_at = headers_size(elf);
}

static void add_entry(struct rewrite *rewrite, int64_t tag, uint64_t value)
{
	gt_buffer_append(&rewrite->dynamic, &(Elf64_Dyn){tag, {value}}, sizeof(Elf64_Dyn));
}

/* The copy may lie in another folder, and must still find what the original found beside itself. */
static void add_original_origin(struct rewrite *rewrite, const char *list)
{
	static const char *const spellings[] = {"$ORIGIN", "${ORIGIN}"};
	char original[PATH_MAX];

	if (!realpath(rewrite->elf->path, original))
		return;
	const char *folder = dirname(original);

	for (size_t size; *list; list += size + (list[size] == ':')) {
		size = strcspn(list, ":");
		for (size_t i = 0; i < GT_COUNT_OF(spellings); i++) {
			size_t known = strlen(spellings[i]);

			if (strncmp(list, spellings[i], known) == 0)
				gt_buffer_printf(&rewrite->strings, "%s%.*s:", folder,
						 (int)(size - known), list + known);
		}
	}
}

static uint64_t add_search_path(struct rewrite *rewrite, const Elf64_Dyn *present,
				const char *folder)
{
	const char *list =
		present ? gt_elf_string(rewrite->elf->dynamic_strings, present->d_un.d_val) : "";
	uint64_t offset = rewrite->strings.size;

	if (*list)
		gt_buffer_printf(&rewrite->strings, "%s:", list);
	add_original_origin(rewrite, list);
	gt_buffer_append(&rewrite->strings, folder, strlen(folder) + 1);
	return offset;
}

/* The runtime comes before the libraries that it interposes, but a sanitizer must be first. */
static bool must_follow_runtime(const struct gt_elf *elf, const Elf64_Dyn *entry)
{
	return entry->d_tag != DT_NEEDED ||
	       !strstr(gt_elf_string(elf->dynamic_strings, entry->d_un.d_val), "san.so");
}

static void extend_dynamic(struct rewrite *rewrite, const char *runtime_folder)
{
	const struct gt_elf *elf = rewrite->elf;
	const Elf64_Dyn *run_path = gt_elf_dynamic(elf, DT_RUNPATH);
	const Elf64_Dyn *search = run_path ? run_path : gt_elf_dynamic(elf, DT_RPATH);
	bool needs_runtime = true;

	gt_buffer_append(&rewrite->strings, elf->dynamic_strings.bytes, elf->dynamic_strings.size);
	gt_buffer_append(&rewrite->strings, GT_RUNTIME_NAME, sizeof(GT_RUNTIME_NAME));
	uint64_t path = add_search_path(rewrite, search, runtime_folder);

	for (size_t i = 0; i < elf->dynamic_count; i++) {
		const Elf64_Dyn *entry = &elf->dynamic[i];
		uint64_t value = entry == search ? path : entry->d_un.d_val;

		if (needs_runtime && must_follow_runtime(elf, entry)) {
			add_entry(rewrite, DT_NEEDED, elf->dynamic_strings.size);
			needs_runtime = false;
		}
		if (entry->d_tag == DT_STRTAB)
			value = rewrite->address + rewrite->strings_at;
		add_entry(rewrite, entry->d_tag,
			  entry->d_tag == DT_STRSZ ? rewrite->strings.size : value);
	}
	/* A new DT_RUNPATH would stop the search from using the executable's DT_RPATH. */
	if (!search)
		add_entry(rewrite, DT_RPATH, path);
	add_entry(rewrite, DT_NULL, 0);
	rewrite->moves_dynamic = rewrite->dynamic.size > elf->dynamic_capacity * sizeof(Elf64_Dyn);
}

static Elf64_Phdr new_segment(const struct rewrite *rewrite, uint32_t type, uint32_t flags,
			      uint64_t at, uint64_t size)
{
	return (Elf64_Phdr){type,
			    flags,
			    rewrite->offset + at,
			    rewrite->address + at,
			    rewrite->address + at,
			    size,
			    size,
			    type == PT_LOAD ? GT_PAGE : 8};
}

static void write_segments(struct rewrite *rewrite, size_t image_size)
{
	const struct gt_elf *elf = rewrite->elf;
	Elf64_Ehdr header = elf->file.header;
	const Elf64_Phdr added[ADDED_SEGMENTS] = {
		new_segment(rewrite, PT_LOAD, PF_R | PF_X, 0, rewrite->image_at + image_size),
		new_segment(rewrite, PT_LOAD, PF_R | PF_W, rewrite->data_at,
			    rewrite->end - rewrite->data_at),
		new_segment(rewrite, GT_PT_IMAGE, PF_R, rewrite->image_at, image_size),
	};

	for (size_t i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr segment = elf->segments[i];

		if (segment.p_type == PT_PHDR)
			segment = new_segment(rewrite, PT_PHDR, PF_R, 0, headers_size(elf));
		else if (segment.p_type == PT_DYNAMIC && rewrite->moves_dynamic)
			segment = new_segment(rewrite, PT_DYNAMIC, PF_R | PF_W, rewrite->dynamic_at,
					      rewrite->dynamic.size);
		put(rewrite, rewrite->offset + i * sizeof(segment), &segment, sizeof(segment));
	}
	put(rewrite, rewrite->offset + header.e_phnum * sizeof(Elf64_Phdr), added, sizeof(added));
	header.e_phoff = rewrite->offset;
	header.e_phnum += ADDED_SEGMENTS;
	put(rewrite, 0, &header, sizeof(header));
}

static void move_section(struct rewrite *rewrite, const char *name, uint64_t at, uint64_t size)
{
	const Elf64_Shdr *original = gt_elf_section(rewrite->elf, name);

	if (!original)
		return;
	Elf64_Shdr section = *original;

	section.sh_addr = rewrite->address + at;
	section.sh_offset = rewrite->offset + at;
	section.sh_size = size;
	put(rewrite, offset_of(rewrite, original), &section, sizeof(section));
}

static void write_original(struct rewrite *rewrite, const struct gt_stubs *stubs)
{
	const struct gt_elf *elf = rewrite->elf;

	put(rewrite, 0, elf->file.bytes, elf->file.size);
	for (size_t i = 0; i < stubs->patches.count; i++) {
		const struct gt_patch *patch = &stubs->patches.items[i];
		char jump[GT_JUMP_SIZE];

		gt_patch_write(jump, patch, rewrite->address + rewrite->image_at);
		put(rewrite, offset_of(rewrite, gt_elf_memory(elf, patch->address, PF_X).bytes),
		    jump, sizeof(jump));
	}
}

static void write_all(struct rewrite *rewrite, struct gt_stubs *stubs)
{
	struct gt_code *image = &stubs->image;

	write_original(rewrite, stubs);
	if (!rewrite->failure &&
	    ftruncate(rewrite->fd, (off_t)(rewrite->offset + rewrite->end)) < 0)
		rewrite->failure = errno;
	write_segments(rewrite, image->bytes.size);
	put(rewrite, rewrite->offset + rewrite->strings_at, rewrite->strings.data,
	    rewrite->strings.size);
	move_section(rewrite, ".dynstr", rewrite->strings_at, rewrite->strings.size);
	gt_image_move(image->bytes.data, image->fixups.items, image->fixups.count,
		      rewrite->address + rewrite->image_at);
	put(rewrite, rewrite->offset + rewrite->image_at, image->bytes.data, image->bytes.size);
	put(rewrite,
	    rewrite->moves_dynamic ? rewrite->offset + rewrite->dynamic_at
				   : offset_of(rewrite, rewrite->elf->dynamic),
	    rewrite->dynamic.data, rewrite->dynamic.size);
	if (rewrite->moves_dynamic)
		move_section(rewrite, ".dynamic", rewrite->dynamic_at, rewrite->dynamic.size);
}

int gt_rewrite(int fd, const struct gt_elf *elf, struct gt_stubs *stubs, const char *runtime_folder,
	       struct gt_error *err)
{
	const struct gt_image *image = (const struct gt_image *)stubs->image.bytes.data;
	struct rewrite rewrite = {.fd = fd, .elf = elf};
	int status = 0;

	choose_place(&rewrite);
	extend_dynamic(&rewrite, runtime_folder);
	rewrite.image_at = gt_page_up(rewrite.strings_at + rewrite.strings.size);
	rewrite.data_at = rewrite.image_at + gt_page_up(image->size);
	rewrite.dynamic_at = rewrite.data_at + gt_image_data_size(image);
	rewrite.end = rewrite.dynamic_at + (rewrite.moves_dynamic ? rewrite.dynamic.size : 0);
	if (rewrite.strings.failed || rewrite.dynamic.failed)
		status = gt_fail_memory(err);
	else if (rewrite.address + rewrite.end - gt_elf_segment(elf, PT_LOAD)->p_vaddr > INT32_MAX)
		status = gt_fail(err,
				 "%s: is too large for a jump to reach past it; strip its debug "
				 "information, or use 'gputape trace --functions'",
				 elf->path);
	else
		write_all(&rewrite, stubs);
	if (rewrite.failure)
		status = gt_fail(err, "cannot write the copy of %s: %s", elf->path,
				 strerror(rewrite.failure));
	gt_buffer_finish(&rewrite.strings);
	gt_buffer_finish(&rewrite.dynamic);
	return status;
}
