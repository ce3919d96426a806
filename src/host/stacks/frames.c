/* Only the stack pointer, the frame pointer and the return address are followed, which is all that
 * compiled code needs. The walk ends at a rule that is an expression, as a signal's frame has.
 *
 * Of a sleeping thread the kernel tells neither the frame pointer nor the link register. Where a
 * rule needs one before any frame has saved it, the stack is searched for the return address. */
#include "host/stacks/frames.h"

#include "base/error.h"

#include <link.h>

#ifdef __x86_64__
#define STACK_REGISTER 7
#define FRAME_REGISTER 6
#else
#define STACK_REGISTER 31
#define FRAME_REGISTER 29
#endif
#define WORD sizeof(uintptr_t)
/* A saved return address may carry a signature in its top bits. */
#define ADDRESS_MASK (UINTPTR_MAX >> 16)
#define SEARCHED_BYTES (16 << 10)
#define PROLOGUE_BYTES 48
#define REMEMBERED_RULES 8
/* What linkers write: the table has pairs of 4-byte offsets from the header, after a 4-byte count.
 */
#define USUAL_HEADER 0x3b031b01

struct table_reader {
	struct gt_peek *peek;
	uintptr_t at;
};

#define TAKE(type, reader)                                                                         \
	((reader)->at += sizeof(type), GT_PEEK(type, (reader)->peek, (reader)->at - sizeof(type)))

static int64_t take_number(struct table_reader *reader, bool is_signed)
{
	uint64_t value = 0;
	unsigned shift = 0;
	uint8_t byte;

	do {
		byte = TAKE(uint8_t, reader);
		value |= (uint64_t)(byte & 0x7f) << shift;
		shift += 7;
	} while (byte & 0x80 && shift < 63);
	return (int64_t)(is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value);
}

struct frame_rule {
	int64_t base, offset; /* The caller's stack pointer is a register, or -1, plus this. */
	int64_t frame_at, return_at; /* From there; 0 for one that is still in its register. */
	bool is_outermost;
};

struct frame_program {
	struct table_reader reader;
	int64_t code_unit, data_unit, return_register;
	uintptr_t function, location;
	struct frame_rule rule, initial, remembered[REMEMBERED_RULES];
	size_t depth;
};

struct table_search {
	uintptr_t address, header;
};

static int find_header(struct dl_phdr_info *library, size_t size, void *argument)
{
	struct table_search *search = argument;
	uintptr_t header = 0;
	bool holds = false;

	(void)size;
	for (const Elf64_Phdr *segment = library->dlpi_phdr;
	     segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
		uintptr_t start = library->dlpi_addr + segment->p_vaddr;

		holds |= segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
			 search->address - start < segment->p_memsz;
		header = segment->p_type == PT_GNU_EH_FRAME ? start : header;
	}
	search->header = holds ? header : 0;
	return holds;
}

/* The entry of the last function that begins at or before the address, or 0. */
static uintptr_t find_entry(struct gt_peek *peek, uintptr_t address, uintptr_t *function)
{
	struct table_search search = {address, 0};

	dl_iterate_phdr(find_header, &search);
	uintptr_t header = search.header, table = header + 12, before = 0;

	if (!header || GT_PEEK(uint32_t, peek, header) != USUAL_HEADER)
		return 0;
	for (uintptr_t after = GT_PEEK(uint32_t, peek, header + 8); before < after;) {
		uintptr_t middle = before + (after - before) / 2;

		if (header + GT_PEEK(int32_t, peek, table + 8 * middle) <= address)
			before = middle + 1;
		else
			after = middle;
	}
	*function = header + GT_PEEK(int32_t, peek, table + 8 * before - 8);
	return before ? header + GT_PEEK(int32_t, peek, table + 8 * before - 4) : 0;
}

static void set_place(struct frame_program *program, int64_t number, int64_t units)
{
	if (number == FRAME_REGISTER)
		program->rule.frame_at = units * program->data_unit;
	else if (number == program->return_register)
		program->rule.return_at = units * program->data_unit;
}

static void restore(struct frame_program *program, int64_t number)
{
	if (number == FRAME_REGISTER)
		program->rule.frame_at = program->initial.frame_at;
	else if (number == program->return_register)
		program->rule.return_at = program->initial.return_at;
}

enum frame_instruction {
	CFA_ADVANCE_1 = 2,
	CFA_ADVANCE_2,
	CFA_ADVANCE_4,
	CFA_OFFSET_EXTENDED,
	CFA_RESTORE_EXTENDED,
	CFA_UNDEFINED,
	CFA_SAME_VALUE,
	CFA_REGISTER,
	CFA_REMEMBER_STATE,
	CFA_RESTORE_STATE,
	CFA_DEF_CFA,
	CFA_DEF_CFA_REGISTER,
	CFA_DEF_CFA_OFFSET,
	CFA_DEF_CFA_EXPRESSION,
	CFA_EXPRESSION,
	CFA_OFFSET_EXTENDED_SF,
	CFA_VAL_EXPRESSION = 0x16,
	CFA_ARGS_SIZE = 0x2e,
	/* These have an operand in their low six bits. */
	CFA_ADVANCE = 0x40,
	CFA_OFFSET = 0x80,
	CFA_RESTORE = 0xc0,
};

static void run_instruction(struct frame_program *program)
{
	struct table_reader *reader = &program->reader;
	struct frame_rule *rule = &program->rule;
	uint8_t byte = TAKE(uint8_t, reader), code = byte & 0xc0 ? byte & 0xc0 : byte;
	bool has_operand = code >= CFA_OFFSET_EXTENDED && code <= CFA_ARGS_SIZE &&
			   code != CFA_REMEMBER_STATE && code != CFA_RESTORE_STATE &&
			   code != CFA_ARGS_SIZE - 1;
	int64_t operand = has_operand ? take_number(reader, false) : byte & 0x3f;

	switch (code) {
	case CFA_ADVANCE_1:
	case CFA_ADVANCE_2:
	case CFA_ADVANCE_4:
		operand = code == CFA_ADVANCE_1	  ? TAKE(uint8_t, reader)
			  : code == CFA_ADVANCE_2 ? TAKE(uint16_t, reader)
						  : (int64_t)TAKE(uint32_t, reader);
		__attribute__((fallthrough));
	case CFA_ADVANCE:
		program->location += (uintptr_t)(operand * program->code_unit);
		break;
	case CFA_OFFSET:
	case CFA_OFFSET_EXTENDED:
	case CFA_OFFSET_EXTENDED_SF:
		set_place(program, operand, take_number(reader, code == CFA_OFFSET_EXTENDED_SF));
		break;
	case CFA_RESTORE:
	case CFA_RESTORE_EXTENDED:
	case CFA_SAME_VALUE:
		restore(program, operand);
		break;
	case CFA_UNDEFINED:
		rule->is_outermost |= operand == program->return_register;
		break;
	case CFA_REGISTER:
		take_number(reader, false);
		break;
	case CFA_REMEMBER_STATE:
		program->remembered[program->depth++ % REMEMBERED_RULES] = *rule;
		break;
	case CFA_RESTORE_STATE:
		*rule = program->remembered[--program->depth % REMEMBERED_RULES];
		break;
	case CFA_DEF_CFA:
		rule->offset = take_number(reader, false);
		__attribute__((fallthrough));
	case CFA_DEF_CFA_REGISTER:
		rule->base = operand;
		break;
	case CFA_DEF_CFA_OFFSET:
		rule->offset = operand;
		break;
	case CFA_DEF_CFA_EXPRESSION:
		rule->base = -1;
		reader->at += (uintptr_t)operand;
		break;
	case CFA_EXPRESSION:
	case CFA_VAL_EXPRESSION:
		operand = take_number(reader, false);
		reader->at += (uintptr_t)operand;
		break;
	default:
		break;
	}
}

/* An entry and its common part each begin with their length. */
static void run_until(struct frame_program *program, uintptr_t entry, uintptr_t address)
{
	struct table_reader *reader = &program->reader;
	uintptr_t end = entry + 4 + GT_PEEK(uint32_t, reader->peek, entry);
	int64_t extra = take_number(reader, false);

	for (reader->at += (uintptr_t)extra;
	     reader->at < end && program->location <= address && !reader->peek->failed;)
		run_instruction(program);
}

/* Compilers write entries with extra data ("z"), and with addresses of four bytes. */
static bool find_rule(struct gt_peek *peek, uintptr_t address, struct frame_program *program)
{
	*program = (struct frame_program){.reader.peek = peek};
	struct table_reader *reader = &program->reader;
	uintptr_t entry = find_entry(peek, address, &program->function);

	if (!entry || address - program->function >= GT_PEEK(uint32_t, peek, entry + 12))
		return false;
	uintptr_t common = entry + 4 - GT_PEEK(uint32_t, peek, entry + 4);

	reader->at = common + 9;
	if (TAKE(char, reader) != 'z')
		return false;
	while (TAKE(char, reader))
		continue;
	program->code_unit = take_number(reader, false);
	program->data_unit = take_number(reader, true);
	program->return_register = take_number(reader, false);
	run_until(program, common, address);
	program->initial = program->rule;
	program->location = program->function;
	reader->at = entry + 16;
	run_until(program, entry, address);
	return !peek->failed;
}

enum call_evidence {
	CALLS_OTHER,
	CALLS_ANY, /* Through a register. */
	CALLS_IT,
};

#ifdef __x86_64__
/* Where a stub of the procedure linkage table leads; 0 for other code. */
static uintptr_t stub_target(struct gt_peek *peek, uintptr_t stub)
{
	uint8_t code[7];

	gt_peek_bytes(peek, stub, code, sizeof(code));
	const uint8_t *jump = memmem(code, sizeof(code), "\xff\x25", 2);
	uintptr_t end = jump ? stub + (uintptr_t)(jump - code) + 6 : 0;

	return end ? gt_peek_word(peek, end + GT_PEEK(int32_t, peek, end - 4)) : 0;
}

/* A stub has no frame and no usable rule. To be at its jump is to be at the start of its target. */
static uintptr_t past_stub(struct gt_peek *peek, uintptr_t counter)
{
	uintptr_t target =
		GT_PEEK(uint16_t, peek, counter) == 0x25ff ? stub_target(peek, counter) : 0;

	return target ? target : counter;
}

/* What the instruction before `address` says of the function. */
static enum call_evidence evidence_at(struct gt_peek *peek, uintptr_t address, uintptr_t function)
{
	uintptr_t target = address + GT_PEEK(int32_t, peek, address - 4);
	uint8_t code[7];

	gt_peek_bytes(peek, address - sizeof(code), code, sizeof(code));
	if (code[2] == 0xe8)
		return target == function || stub_target(peek, target) == function ? CALLS_IT
										   : CALLS_OTHER;
	for (size_t i = 0; i + 1 < sizeof(code); i++)
		if (code[i] == 0xff && (code[i + 1] & 0x38) == 0x10)
			return CALLS_ANY;
	return CALLS_OTHER;
}

/* What a prologue's "sub $N, %rsp" reserves below the frame pointer. */
static uintptr_t size_of_locals(struct gt_peek *peek, uintptr_t function)
{
	for (uintptr_t at = function; at < function + PROLOGUE_BYTES; at++) {
		uint32_t code = GT_PEEK(uint32_t, peek, at) & 0xffffff;

		if (code == 0xec8348)
			return GT_PEEK(uint8_t, peek, at + 3) & 0x78;
		if (code == 0xec8148)
			return GT_PEEK(uint32_t, peek, at + 3) & ~7u;
	}
	return 0;
}
#else
static enum call_evidence evidence_at(struct gt_peek *peek, uintptr_t address, uintptr_t function)
{
	uint32_t code = GT_PEEK(uint32_t, peek, address - 4);

	if (code >> 26 == 0x25 && address - 4 + ((int32_t)(code << 6) >> 4) == function)
		return CALLS_IT;
	return code >> 26 == 0x25 || code >> 10 == 0x358fc0 ? CALLS_ANY : CALLS_OTHER;
}

#define past_stub(peek, counter) (counter)
/* The frame's record lies below them. */
#define size_of_locals(peek, function) 0
#endif

/* Returns whether it reached the outermost frame. */
static bool walk(struct gt_peek *peek, struct gt_registers registers, uintptr_t *frames,
		 size_t *count, size_t limit);

/* A frame pointer points to its caller's, and the return address follows. Stale ones lie about too,
 * so only one from which the rest of the stack unwinds is believed. */
static bool search_caller(struct gt_peek *peek, uintptr_t stack, const struct frame_program *callee,
			  enum call_evidence wanted, uintptr_t *frames, size_t *count, size_t limit)
{
	for (uintptr_t at = stack; at < stack + SEARCHED_BYTES; at += WORD) {
		gt_peek_reset(peek);
		struct gt_registers caller = {gt_peek_word(peek, at + WORD) & ADDRESS_MASK,
					      at + (uintptr_t)GT_MAX(callee->rule.offset, 16),
					      gt_peek_word(peek, at) | 1, 0};
		struct frame_program program;
		size_t found = *count;

		if (peek->failed)
			return false;
		if (find_rule(peek, caller.counter - 1, &program) &&
		    evidence_at(peek, caller.counter, callee->function) == wanted &&
		    walk(peek, caller, frames, &found, limit)) {
			*count = found;
			return true;
		}
	}
	return false;
}

/* A frame pointer that is known has its lowest bit set, since its value may be 0. */
static bool walk(struct gt_peek *peek, struct gt_registers registers, uintptr_t *frames,
		 size_t *count, size_t limit)
{
	for (struct frame_program program; *count < limit;) {
		const struct frame_rule *rule = &program.rule;

		frames[(*count)++] = registers.counter;
		if (!find_rule(peek, registers.counter - 1, &program))
			return false;
		if (rule->is_outermost)
			return true;
		bool uses_frame = rule->base == FRAME_REGISTER;

		if ((uses_frame && !registers.frame) || (!rule->return_at && !registers.link)) {
			uintptr_t from = registers.stack + size_of_locals(peek, program.function);

			return !registers.frame && (search_caller(peek, from, &program, CALLS_IT,
								  frames, count, limit) ||
						    search_caller(peek, from, &program, CALLS_ANY,
								  frames, count, limit));
		}
		uintptr_t top = (uses_frame ? registers.frame - 1 : registers.stack) +
				(uintptr_t)rule->offset;

		if ((!uses_frame && rule->base != STACK_REGISTER) || top < registers.stack)
			return false;
		registers = (struct gt_registers){
			ADDRESS_MASK & (rule->return_at ? gt_peek_word(peek, top + rule->return_at)
							: registers.link),
			top,
			rule->frame_at ? gt_peek_word(peek, top + rule->frame_at) | 1
				       : registers.frame,
			0};
		if (peek->failed)
			return false;
	}
	return true;
}

size_t gt_frames_walk(struct gt_peek *peek, struct gt_registers registers, uintptr_t *frames,
		      size_t limit)
{
	size_t count = 0;

	gt_peek_reset(peek);
	/* Like a return address, it must lie past the instruction. */
	registers.counter = past_stub(peek, registers.counter) + 1;
	registers.frame |= registers.frame != 0;
	gt_peek_reset(peek);
	walk(peek, registers, frames, &count, limit);
	return count;
}
