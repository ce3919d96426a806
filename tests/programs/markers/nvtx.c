/* Every way of naming a range in NVTX 3, through NVIDIA's own header. */
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <unistd.h>

int main(void)
{
	nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
	nvtxEventAttributes_t event = {.version = NVTX_VERSION,
				       .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
				       .messageType = NVTX_MESSAGE_TYPE_ASCII,
				       .message.ascii = "attributes"};
	nvtxRangeId_t range = nvtxRangeStartA("crossing");

	nvtxNameOsThreadA(gettid(), "trainer");
	printf("%d ", nvtxRangePushA("outer"));
	printf("%d ", nvtxRangePushW(L"wide \u00e9"));
	nvtxMarkEx(&event);
	event.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
	event.message.registered = nvtxDomainRegisterStringA(domain, "registered");
	printf("%d ", nvtxDomainRangePushEx(domain, &event));
	printf("%d ", nvtxRangePop());
	printf("%d ", nvtxRangePop());
	printf("%d ", nvtxDomainRangePop(domain));
	nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &event));
	nvtxRangeEnd(range);
	nvtxMarkA("done");
	return 0;
}
