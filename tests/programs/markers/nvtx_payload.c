/* NVTX's payload extension, through NVIDIA's own header. With an argument, also a deferred event.
 */
#include <nvtx3/nvToolsExtPayload.h>
#include <stdio.h>
#include <uchar.h>

#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE
#define ENTRY(kind, ...)                                                                           \
	{                                                                                          \
		.type = NVTX_PAYLOAD_ENTRY_TYPE_##kind, __VA_ARGS__                                \
	}
#define PAYLOAD(value, ...)                                                                        \
	payload(&(value), sizeof(value), (nvtxPayloadSchemaEntry_t[]){__VA_ARGS__, {0}}), 1

static nvtxDomainHandle_t domain;

static const nvtxPayloadData_t *payload(const void *value, size_t size,
					const nvtxPayloadSchemaEntry_t *entries)
{
	static nvtxPayloadData_t data;
	nvtxPayloadSchemaAttr_t schema = {.fieldMask = 1 << 2 | 1 << 4 | 1 << 6,
					  .type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
					  .entries = entries,
					  .payloadStaticSize = size};

	data = (nvtxPayloadData_t){nvtxPayloadSchemaRegister(domain, &schema), size, value};
	return &data;
}

int main(int argc, char **argv)
{
	nvtxEventAttributes_t event = {.version = NVTX_VERSION,
				       .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
				       .messageType = NVTX_MESSAGE_TYPE_ASCII,
				       .message.ascii = "as in NCCL"};
	struct {
		char tag;
		const char *name;
	} pointed = {1, "pointed to"};
	struct {
		short tag;
		double number;
		char name[4], more[4];
	} fixed = {1, 2, "four", "more"};
	struct {
		int length;
		char first[3];
		char16_t name[5];
	} varying = {3, "abc", u"é\U0001F600"};
	long hash = 7;

	(void)argv;
	domain = nvtxDomainCreateA("library");
	struct {
		long skipped[3];
		nvtxStringHandle_t name;
	} registered = {{0}, nvtxDomainRegisterStringA(domain, "registered")};

	printf("%d ", nvtxDomainIsEnabled(domain));
	nvtxDomainRangePushEx(domain, &event);
	printf("%d ", nvtxRangePushPayload(domain, PAYLOAD(pointed, ENTRY(CHAR),
							   ENTRY(CSTRING, .flags = MESSAGE))));
	printf("%d ", nvtxDomainRangePop(domain));
	printf("%d", nvtxRangePopPayload(domain, PAYLOAD(hash, ENTRY(LONG))));
	nvtxMarkPayload(domain, PAYLOAD(fixed, ENTRY(SHORT), ENTRY(DOUBLE),
					ENTRY(CSTRING, .flags = MESSAGE, .arrayOrUnionDetail = 4)));
	nvtxDomainRangeEnd(
		domain,
		nvtxRangeStartPayload(
			domain,
			PAYLOAD(varying, ENTRY(INT),
				ENTRY(CSTRING, .flags = NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_LENGTH_INDEX),
				ENTRY(CSTRING_UTF16,
				      .flags = MESSAGE |
					       NVTX_PAYLOAD_ENTRY_FLAG_ARRAY_ZERO_TERMINATED))));

	/* A message that comes with the end replaces the first. */
	const nvtxPayloadData_t *named = payload(
		&registered, sizeof(registered),
		(nvtxPayloadSchemaEntry_t[]){
			ENTRY(NVTX_REGISTERED_STRING_HANDLE, .flags = MESSAGE, .offset = 24), {0}});

	nvtxDomainRangePushEx(domain, &event);
	nvtxRangePopPayload(domain, named, 1);
	nvtxRangeEndPayload(domain, nvtxDomainRangeStartEx(domain, &event), named, 1);
	event.messageType = NVTX_MESSAGE_UNKNOWN;
	event.payloadType = NVTX_PAYLOAD_TYPE_EXT;
	event.reserved0 = 1;
	event.payload.ullValue = (uintptr_t)named;
	nvtxDomainMarkEx(domain, &event);
#ifdef NVTX3EXT_CBID_nvtxEventSubmit
	if (argc > 1)
		nvtxEventSubmit(domain, named, 1);
#endif
	return argc < 1;
}
