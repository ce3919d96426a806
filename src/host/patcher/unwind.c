#include "host/patcher/unwind.h"

#define RETURN_ADDRESS_COLUMN 16
/* No compiler writes a tenth of this, and every entry reads its CIE again. */
#define COMMON_PART_LIMIT 1024

enum pointer_encoding {
	FORMAT_MASK = 0x0f,
	RELATIVE_MASK = 0x70,
	RELATIVE_TO_ITSELF = 0x10,
};

/* Reading past the end sets `failed` and gives zeros. */
struct eh_cursor {
	struct gt_text rest;
	bool failed;
};

static struct gt_text take(struct eh_cursor *cursor, uint64_t size)
{
	if (size > cursor->rest.size) {
		cursor->failed = true;
		size = cursor->rest.size;
	}
	struct gt_text taken = {cursor->rest.bytes, size};

	if (size)
		cursor->rest = (struct gt_text){taken.bytes + size, cursor->rest.size - size};
	return taken;
}

static uint64_t take_fixed(struct eh_cursor *cursor, size_t size)
{
	struct gt_text taken = take(cursor, size);
	uint64_t value = 0;

	if (taken.size)
		memcpy(&value, taken.bytes, taken.size);
	return value;
}

static uint64_t take_leb(struct eh_cursor *cursor, bool is_signed)
{
	uint64_t value = 0, byte;
	unsigned shift = 0;

	do {
		byte = take_fixed(cursor, 1);
		value |= (byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 64);
	return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t take_encoded(struct eh_cursor *cursor, unsigned encoding)
{
	switch (encoding & FORMAT_MASK) {
	case 0x01:
	case 0x09:
		return take_leb(cursor, encoding & 0x08);
	case 0x02:
		return take_fixed(cursor, 2);
	case 0x03:
		return take_fixed(cursor, 4);
	case 0x0a:
		return (uint64_t)(int16_t)take_fixed(cursor, 2);
	case 0x0b:
		return (uint64_t)(int32_t)take_fixed(cursor, 4);
	default:
		return take_fixed(cursor, 8);
	}
}

/* `place` is the address of the pointer itself. */
static uint64_t take_pointer(struct eh_cursor *cursor, unsigned encoding, uint64_t place)
{
	return take_encoded(cursor, encoding) +
	       ((encoding & RELATIVE_MASK) == RELATIVE_TO_ITSELF ? place : 0);
}

/* The operands of the instructions that leave the frame's base alone: u for a number, b for a
 * block. NULL for one that is not known. */
static const char *operands_to_skip(unsigned code)
{
	static const char *const operands[] = {
		[0x00] = "",   [0x05] = "uu", [0x06] = "u",  [0x08] = "u",
		[0x09] = "uu", [0x10] = "ub", [0x11] = "uu", [0x14] = "uu",
		[0x15] = "uu", [0x16] = "ub", [0x2e] = "u",  [0x2f] = "uu",
	};

	if (code >= 0x80)
		return code < 0xc0 ? "u" : "";
	return code < GT_COUNT_OF(operands) ? operands[code] : NULL;
}

static void skip_operands(struct eh_cursor *cursor, unsigned code)
{
	const char *operands = operands_to_skip(code);

	cursor->failed |= !operands;
	for (; operands && *operands; operands++) {
		uint64_t value = take_leb(cursor, false);

		if (*operands == 'b')
			take(cursor, value);
	}
}

static void step(struct gt_frame_walk *walk, struct eh_cursor *cursor)
{
	enum {
		ADVANCE_1 = 0x02,
		ADVANCE_2,
		ADVANCE_4,
		UNDEFINED = 0x07,
		REMEMBER = 0x0a,
		RESTORE,
		DEFINE,
		DEFINE_BASE,
		DEFINE_OFFSET,
		DEFINE_EXPRESSION,
		DEFINE_FACTORED = 0x12,
		DEFINE_FACTORED_OFFSET,
	};
	unsigned code = (unsigned)take_fixed(cursor, 1);
	struct gt_frame *frame = &walk->frame;

	if (code == DEFINE || code == DEFINE_BASE || code == DEFINE_FACTORED)
		frame->base = take_leb(cursor, false);
	if (code >> 6 == 1) {
		walk->rest.address += code & 0x3f;
	} else if (code >= ADVANCE_1 && code <= ADVANCE_4) {
		walk->rest.address += take_fixed(cursor, 1u << (code - ADVANCE_1));
	} else if (code == DEFINE || code == DEFINE_OFFSET) {
		frame->offset = (int32_t)take_leb(cursor, false);
	} else if (code == DEFINE_FACTORED || code == DEFINE_FACTORED_OFFSET) {
		frame->offset = (int32_t)take_leb(cursor, true) * walk->rest.data_factor;
	} else if (code == DEFINE_EXPRESSION) {
		take(cursor, take_leb(cursor, false));
		frame->base = GT_FRAME_UNKNOWN;
	} else if (code == UNDEFINED) {
		frame->is_outermost |= take_leb(cursor, false) == RETURN_ADDRESS_COLUMN;
	} else if (code == REMEMBER && walk->depth < GT_COUNT_OF(walk->remembered)) {
		walk->remembered[walk->depth++] = *frame;
	} else if (code == RESTORE && walk->depth) {
		*frame = walk->remembered[--walk->depth];
	} else if (code != DEFINE_BASE) {
		skip_operands(cursor, code);
	}
}

struct gt_frame_walk gt_frame_walk(const struct gt_unwind_entry *entry)
{
	return (struct gt_frame_walk){.rest = *entry, .frame = entry->initial};
}

struct gt_frame gt_frame_at(struct gt_frame_walk *walk, uint64_t address)
{
	struct eh_cursor cursor = {walk->rest.program, false};

	while (cursor.rest.size && walk->rest.address <= address) {
		step(walk, &cursor);
		if (cursor.failed) {
			walk->frame.base = GT_FRAME_UNKNOWN;
			cursor.rest.size = 0;
		}
	}
	walk->rest.program = cursor.rest;
	return walk->frame;
}

static struct eh_cursor take_record(struct eh_cursor *table)
{
	uint64_t size = take_fixed(table, 4);
	struct gt_text record = take(table, size == UINT32_MAX ? take_fixed(table, 8) : size);

	return (struct eh_cursor){record, table->failed};
}

struct common_part {
	struct gt_unwind_entry defaults;
	unsigned encoding;
	bool has_extra_data;
};

static bool read_common_part(struct eh_cursor record, struct common_part *common)
{
	struct eh_cursor extra = {0};
	bool is_signal_frame = false;

	if (record.rest.size > COMMON_PART_LIMIT || take_fixed(&record, 4) != 0 || record.failed)
		return false;
	take(&record, 1);
	struct gt_text letters = take(&record, strnlen(record.rest.bytes, record.rest.size) + 1);

	take_leb(&record, false); /* The code factor, which is 1 on x86. */
	common->defaults.data_factor = (int32_t)take_leb(&record, true);
	take_leb(&record, false);
	common->has_extra_data = letters.size && letters.bytes[0] == 'z';
	if (common->has_extra_data)
		extra.rest = take(&record, take_leb(&record, false));
	for (size_t i = 0; i < letters.size; i++) {
		if (letters.bytes[i] == 'R')
			common->encoding = (unsigned)take_fixed(&extra, 1);
		else if (letters.bytes[i] == 'P')
			take_encoded(&extra, (unsigned)take_fixed(&extra, 1));
		else if (letters.bytes[i] == 'L')
			take(&extra, 1);
		is_signal_frame |= letters.bytes[i] == 'S';
	}
	common->defaults.program = record.rest;
	struct gt_frame_walk walk = gt_frame_walk(&common->defaults);

	common->defaults.initial = gt_frame_at(&walk, UINT64_MAX);
	common->defaults.initial.is_outermost |= is_signal_frame;
	return !record.failed && !extra.failed;
}

static struct gt_text find_table(const struct gt_elf *elf, uint64_t *address)
{
	const Elf64_Shdr *section = gt_elf_section(elf, ".eh_frame");
	const Elf64_Phdr *index = gt_elf_segment(elf, PT_GNU_EH_FRAME);

	if (section || !index) {
		*address = section ? section->sh_addr : 0;
		return gt_elf_content(elf, section);
	}
	struct eh_cursor cursor = {gt_elf_memory(elf, index->p_vaddr, 0), false};
	unsigned encoding = take_fixed(&cursor, 4) >> 8 & 0xff;

	*address = take_pointer(&cursor, encoding, index->p_vaddr + 4);
	return cursor.failed ? (struct gt_text){0} : gt_elf_memory(elf, *address, 0);
}

/* `record` follows the word that says how far `back` its CIE lies. */
static bool read_entry(struct gt_text table, uint64_t address, struct eh_cursor record,
		       uint64_t back, struct gt_unwind_entry *entry)
{
	uint64_t offset = (uint64_t)(record.rest.bytes - table.bytes);
	struct eh_cursor from_common = {table, false};
	struct common_part common = {0};

	take(&from_common, offset - 4 - back);
	if (!read_common_part(take_record(&from_common), &common))
		return false;
	*entry = common.defaults;
	entry->address = take_pointer(&record, common.encoding, address + offset);
	entry->size = take_encoded(&record, common.encoding);
	if (common.has_extra_data)
		take(&record, take_leb(&record, false));
	entry->program = record.rest;
	return !record.failed;
}

int gt_unwind_read(const struct gt_elf *elf, gt_unwind_fn *deliver, void *context,
		   struct gt_error *err)
{
	uint64_t address;
	struct gt_text table = find_table(elf, &address);
	struct eh_cursor cursor = {table, false};

	while (cursor.rest.size >= 4) {
		uint64_t offset = (uint64_t)(cursor.rest.bytes - elf->file.bytes);
		struct eh_cursor record = take_record(&cursor);
		struct gt_unwind_entry entry;

		if (!record.rest.size && !record.failed)
			break;
		uint64_t back = take_fixed(&record, 4);

		/* Without a section's size, only the first thing that is no entry ends the table.
		 */
		if (record.failed || (back && !read_entry(table, address, record, back, &entry)))
			return elf->section_count
				       ? gt_elf_damaged(elf, offset, "an unwind entry is malformed",
							err)
				       : 0;
		if (back && deliver(context, &entry, err) < 0)
			return -1;
	}
	return 0;
}
