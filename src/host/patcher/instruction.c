#include "host/patcher/instruction.h"

#include <Zydis/Zydis.h>

static const ZydisDecoder *decoder(void)
{
	static ZydisDecoder only;
	static bool ready;

	if (!ready) {
		ZydisDecoderInit(&only, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
		/* The raw fields are enough, and several times faster to get than operands. */
		ZydisDecoderEnableMode(&only, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
		ready = true;
	}
	return &only;
}

static enum gt_flow flow_of(const ZydisDecodedInstruction *decoded)
{
	bool is_relative = decoded->raw.imm[0].is_relative;

	switch (decoded->mnemonic) {
	case ZYDIS_MNEMONIC_JMP:
		return is_relative ? GT_FLOW_JUMP : GT_FLOW_INDIRECT_JUMP;
	case ZYDIS_MNEMONIC_CALL:
		return is_relative ? GT_FLOW_CALL : GT_FLOW_INDIRECT_CALL;
	case ZYDIS_MNEMONIC_RET:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return GT_FLOW_STOP;
	default:
		if (!is_relative)
			return GT_FLOW_ON;
		return decoded->opcode < 0x90 ? GT_FLOW_BRANCH : GT_FLOW_OTHER_BRANCH;
	}
}

/* Whether the base and the index are among r8 to r15. The newer prefixes store it inverted. */
static void read_extensions(const ZydisDecodedInstruction *decoded, bool *base, bool *index)
{
	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX) {
		*base = !decoded->raw.vex.B;
		*index = !decoded->raw.vex.X;
	} else if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX) {
		*base = !decoded->raw.evex.B;
		*index = !decoded->raw.evex.X;
	} else {
		*base = decoded->attributes & ZYDIS_ATTRIB_HAS_REX && decoded->raw.rex.B;
		*index = decoded->attributes & ZYDIS_ATTRIB_HAS_REX && decoded->raw.rex.X;
	}
}

static void read_memory(const ZydisDecodedInstruction *decoded,
			struct gt_x86_instruction *instruction)
{
	enum {
		RSP = 4,
		RBP = 5
	};
	bool has_sib = decoded->raw.modrm.rm == RSP, high_base, high_index;
	unsigned base = has_sib ? decoded->raw.sib.base : decoded->raw.modrm.rm;

	read_extensions(decoded, &high_base, &high_index);
	instruction->displacement = decoded->raw.disp.value;
	instruction->displacement_offset = decoded->raw.disp.offset;
	instruction->is_indexed = has_sib && (decoded->raw.sib.index != RSP || high_index);
	if (decoded->raw.modrm.mod == 0 && base == RBP)
		instruction->base = has_sib ? GT_BASE_ABSOLUTE : GT_BASE_RIP;
	else if (!high_base && (base == RSP || base == RBP))
		instruction->base = base == RSP ? GT_BASE_RSP : GT_BASE_RBP;
	if (instruction->base == GT_BASE_RIP)
		instruction->displacement += (int64_t)instruction->address + instruction->size;
	/* EVEX scales a short displacement, so only its sign is known here. */
	if (decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && decoded->raw.modrm.mod == 1)
		instruction->is_indexed = true;
}

static void read_prologue(const ZydisDecodedInstruction *decoded,
			  struct gt_x86_instruction *instruction)
{
	const uint8_t *bytes = instruction->bytes;

	if (decoded->mnemonic == ZYDIS_MNEMONIC_PUSH)
		instruction->stack_growth = 8;
	if (decoded->length < 3 || bytes[0] != 0x48)
		return;
	if (decoded->mnemonic == ZYDIS_MNEMONIC_SUB && (bytes[1] | 2) == 0x83 && bytes[2] == 0xec)
		instruction->stack_growth = (int32_t)decoded->raw.imm[0].value.s;
	instruction->sets_frame_pointer = bytes[1] == 0x89 && bytes[2] == 0xe5;
}

bool gt_x86_decode(struct gt_text code, uint64_t address, struct gt_x86_instruction *instruction)
{
	ZydisDecodedInstruction decoded;

	if (!code.size || !ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(decoder(), NULL, code.bytes,
								      code.size, &decoded)))
		return false;
	*instruction = (struct gt_x86_instruction){
		.bytes = (const uint8_t *)code.bytes,
		.address = address,
		.target = address + decoded.length + decoded.raw.imm[0].value.u,
		.size = decoded.length,
		.flow = flow_of(&decoded),
		.opcode = decoded.opcode,
		.modrm_offset = decoded.raw.modrm.offset,
		.is_address_only = decoded.mnemonic == ZYDIS_MNEMONIC_LEA,
		.is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
			      decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
	};
	if (decoded.attributes & ZYDIS_ATTRIB_HAS_MODRM && decoded.raw.modrm.mod != 3 &&
	    !instruction->is_padding)
		read_memory(&decoded, instruction);
	read_prologue(&decoded, instruction);
	return true;
}
