#include "host/patcher/elf.h"

#include "base/file.h"
#include "host/image.h"

#include <inttypes.h>
#include <sys/stat.h>

/* Leaves room for the image within the reach of a 32-bit jump. */
#define SPAN_LIMIT (UINT64_C(15) << 27)

int gt_elf_damaged(const struct gt_elf *elf, uint64_t offset, const char *what,
		   struct gt_error *err)
{
	return gt_fail(err, "%s: offset %" PRIu64 ": damaged: %s; build or copy the file again",
		       elf->path, offset, what);
}

int gt_elf_map(const char *path, struct gt_text *content, struct gt_error *err)
{
	struct stat status;

	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return gt_fail(err, "%s: is %s; name an executable or shared library", path,
			       S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
	return gt_file_map(path, content, err);
}

static bool holds_table(const struct gt_elf *elf, uint64_t offset, uint64_t size)
{
	return offset % 8 == 0 && gt_elf_file_holds(&elf->file, offset, size);
}

const Elf64_Phdr *gt_elf_segment(const struct gt_elf *elf, uint32_t type)
{
	for (size_t i = 0; i < elf->file.header.e_phnum; i++)
		if (elf->segments[i].p_type == type)
			return &elf->segments[i];
	return NULL;
}

struct gt_text gt_elf_content(const struct gt_elf *elf, const Elf64_Shdr *section)
{
	if (!section || section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL)
		return (struct gt_text){0};
	return (struct gt_text){elf->file.bytes + section->sh_offset, section->sh_size};
}

static const Elf64_Shdr *section_at(const struct gt_elf *elf, size_t index)
{
	return index < elf->section_count ? &elf->sections[index] : NULL;
}

const Elf64_Shdr *gt_elf_linked(const struct gt_elf *elf, const Elf64_Shdr *section)
{
	return section ? section_at(elf, section->sh_link) : NULL;
}

static const char *section_name(const struct gt_elf *elf, const Elf64_Shdr *section)
{
	return gt_elf_string(gt_elf_content(elf, section_at(elf, elf->file.header.e_shstrndx)),
			     section->sh_name);
}

const Elf64_Shdr *gt_elf_section(const struct gt_elf *elf, const char *name)
{
	for (size_t i = 0; i < elf->section_count; i++)
		if (strcmp(section_name(elf, &elf->sections[i]), name) == 0)
			return &elf->sections[i];
	return NULL;
}

const Elf64_Dyn *gt_elf_dynamic(const struct gt_elf *elf, int64_t tag)
{
	for (size_t i = 0; i < elf->dynamic_count; i++)
		if (elf->dynamic[i].d_tag == tag)
			return &elf->dynamic[i];
	return NULL;
}

struct gt_text gt_elf_memory(const struct gt_elf *elf, uint64_t address, uint32_t flags)
{
	for (size_t i = 0; i < elf->file.header.e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		uint64_t into = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && into < segment->p_filesz &&
		    (segment->p_flags & flags) == flags)
			return (struct gt_text){elf->file.bytes + segment->p_offset + into,
						segment->p_filesz - into};
	}
	return (struct gt_text){0};
}

static int read_header(struct gt_elf *elf, const void *bytes, size_t size, struct gt_error *err)
{
	const Elf64_Ehdr *header = &elf->file.header;

	if (size >= 2 && memcmp(bytes, "#!", 2) == 0)
		return gt_fail(err, "%s: is a script; instrument its interpreter instead",
			       elf->path);
	if (!gt_elf_has_magic(bytes, size))
		return gt_fail(err, "%s: is %s; name an ELF executable or shared library",
			       elf->path, size ? "not an ELF file" : "empty");
	if (!gt_elf_file_init(&elf->file, bytes, size))
		return gt_elf_damaged(elf, size, "the file ends inside its header", err);
	if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
	    header->e_machine != EM_X86_64)
		return gt_fail(err,
			       "%s: is for another architecture; only x86-64 can be instrumented",
			       elf->path);
	if (header->e_type != ET_EXEC && header->e_type != ET_DYN)
		return gt_fail(err, "%s: is not an executable or shared library; link it first",
			       elf->path);
	return 0;
}

static int read_segments(struct gt_elf *elf, struct gt_error *err)
{
	const Elf64_Ehdr *header = &elf->file.header;
	const Elf64_Phdr *first = NULL;
	uint64_t end = 0;

	if (!gt_elf_file_holds_segments(&elf->file) || header->e_phoff % 8 ||
	    header->e_phnum > 1024)
		return gt_elf_damaged(elf, offsetof(Elf64_Ehdr, e_phoff),
				      "the program headers are not in the file", err);
	elf->segments = (const Elf64_Phdr *)(elf->file.bytes + header->e_phoff);
	for (size_t i = 0; i < header->e_phnum; i++) {
		const Elf64_Phdr *segment = &elf->segments[i];
		uint64_t place = header->e_phoff + i * sizeof(*segment);

		if (segment->p_filesz &&
		    !gt_elf_file_holds(&elf->file, segment->p_offset, segment->p_filesz))
			return gt_elf_damaged(elf, place, "a segment lies past the file's end",
					      err);
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_vaddr < end || segment->p_filesz > segment->p_memsz ||
		    (segment->p_vaddr | segment->p_memsz) >> 47 ||
		    (segment->p_vaddr - segment->p_offset) % GT_PAGE)
			return gt_elf_damaged(elf, place, "a segment cannot be loaded", err);
		first = first ? first : segment;
		end = segment->p_vaddr + segment->p_memsz;
	}
	if (!first)
		return gt_elf_damaged(elf, header->e_phoff, "no segment is loaded", err);
	if (end - first->p_vaddr > SPAN_LIMIT)
		return gt_fail(err,
			       "%s: takes more than 1.875 GiB of addresses, so that no jump "
			       "reaches past it; move its large arrays to the heap",
			       elf->path);
	return 0;
}

static int read_sections(struct gt_elf *elf, struct gt_error *err)
{
	const Elf64_Ehdr *header = &elf->file.header;

	if (!header->e_shoff || !header->e_shnum)
		return 0;
	if (!gt_elf_file_holds_sections(&elf->file) || header->e_shoff % 8)
		return gt_elf_damaged(elf, offsetof(Elf64_Ehdr, e_shoff),
				      "the section headers are not in the file", err);
	elf->sections = (const Elf64_Shdr *)(elf->file.bytes + header->e_shoff);
	elf->section_count = header->e_shnum;
	for (size_t i = 0; i < elf->section_count; i++) {
		const Elf64_Shdr *section = &elf->sections[i];
		uint32_t type = section->sh_type;
		bool is_table = type == SHT_SYMTAB || type == SHT_DYNSYM || type == SHT_RELA;

		if (type != SHT_NOBITS && type != SHT_NULL &&
		    ((is_table && section->sh_offset % 8) ||
		     !gt_elf_file_holds(&elf->file, section->sh_offset, section->sh_size)))
			return gt_elf_damaged(elf, header->e_shoff + i * sizeof(*section),
					      "a section lies past the file's end", err);
	}
	return 0;
}

static uint64_t dynamic_value(const struct gt_elf *elf, int64_t tag)
{
	const Elf64_Dyn *entry = gt_elf_dynamic(elf, tag);

	return entry ? entry->d_un.d_val : 0;
}

static int read_dynamic(struct gt_elf *elf, struct gt_error *err)
{
	const Elf64_Phdr *segment = gt_elf_segment(elf, PT_DYNAMIC);

	if (segment && !holds_table(elf, segment->p_offset, segment->p_filesz))
		return gt_elf_damaged(elf, elf->file.header.e_phoff,
				      "the dynamic table is misplaced", err);
	if (segment) {
		elf->dynamic = (const Elf64_Dyn *)(elf->file.bytes + segment->p_offset);
		elf->dynamic_capacity = segment->p_filesz / sizeof(Elf64_Dyn);
	}
	while (elf->dynamic_count < elf->dynamic_capacity &&
	       elf->dynamic[elf->dynamic_count].d_tag != DT_NULL)
		elf->dynamic_count++;
	if (!segment ||
	    (dynamic_value(elf, DT_FLAGS_1) & DF_1_PIE && !gt_elf_segment(elf, PT_INTERP)))
		return gt_fail(err,
			       "%s: is linked statically, so it cannot load the runtime; "
			       "link it without -static",
			       elf->path);
	struct gt_text strings = gt_elf_memory(elf, dynamic_value(elf, DT_STRTAB), 0);
	uint64_t size = dynamic_value(elf, DT_STRSZ);

	if (!size || size > strings.size || strings.bytes[size - 1])
		return gt_elf_damaged(elf, segment->p_offset, "the dynamic names are missing", err);
	elf->dynamic_strings = (struct gt_text){strings.bytes, size};
	return 0;
}

static int check_patchable(const struct gt_elf *elf, struct gt_error *err)
{
	if (gt_elf_segment(elf, GT_PT_IMAGE))
		return gt_fail(err, "%s: is instrumented already; start from the original file",
			       elf->path);
	if (gt_elf_dynamic(elf, DT_TEXTREL) || dynamic_value(elf, DT_FLAGS) & DF_TEXTREL)
		return gt_fail(err, "%s: the loader changes its code; compile it with -fPIC",
			       elf->path);
	return 0;
}

int gt_elf_init_sections(struct gt_elf *elf, const char *path, const void *bytes, size_t size,
			 struct gt_error *err)
{
	*elf = (struct gt_elf){.path = path};
	return read_header(elf, bytes, size, err) < 0 ? -1 : read_sections(elf, err);
}

int gt_elf_init(struct gt_elf *elf, const char *path, const void *bytes, size_t size,
		struct gt_error *err)
{
	*elf = (struct gt_elf){.path = path};
	if (read_header(elf, bytes, size, err) < 0 || read_segments(elf, err) < 0 ||
	    read_sections(elf, err) < 0 || read_dynamic(elf, err) < 0)
		return -1;
	return check_patchable(elf, err);
}
