/* A program's NVTX schema and a payload that need not fit it. Nothing outside the payload is read.
 */
#include "runtime/marker_apis/nvtx_schemas.c" /* NOLINT(bugprone-suspicious-include) */

#define ENTRY_BYTES 4

/* A count of entries, each entry's flags, type, length and offset, and then the payload. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct gt_nvtx_entry entries[8] = {0};
	struct gt_nvtx_schemas schemas = {0};
	struct gt_buffer scratch = {0};
	size_t count = size ? data[0] % GT_COUNT_OF(entries) : 0, head = 1 + count * ENTRY_BYTES;

	if (size < head)
		return 0;
	for (size_t i = 0; i < count; i++) {
		const uint8_t *byte = data + 1 + i * ENTRY_BYTES;

		entries[i] = (struct gt_nvtx_entry){byte[0] & 0x7f, byte[1], .length = byte[2],
						    .offset = byte[3]};
		/* A pointer is the program's word, and is followed. */
		if (byte[0] & 0x80 && !is_pointer(&entries[i]))
			entries[i].flags |= ROLE_MESSAGE;
	}
	uint64_t id = gt_nvtx_schemas_add(&schemas, NULL,
					  &(struct gt_nvtx_schema_attributes){.entries = entries});

	gt_nvtx_schemas_message(
		&schemas, NULL,
		&(struct gt_nvtx_payload){id, size - head, (const char *)data + head}, 1, &scratch);
	gt_buffer_finish(&scratch);
	gt_nvtx_schemas_finish(&schemas);
	return 0;
}
