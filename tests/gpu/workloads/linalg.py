"""Uses cuFFT, cuSOLVER, cuSPARSE and a sort: libraries that load code and use pinned memory in unusual ways."""

import digest
import torch

torch.manual_seed(0)
matrix = torch.randn(512, 512).cuda()
positive = matrix @ matrix.T + 512 * torch.eye(512, device="cuda")
results = [
    torch.fft.fft2(matrix).abs(),
    torch.linalg.cholesky(positive),
    torch.linalg.solve(positive, matrix),
    torch.linalg.eigvalsh(positive),
    torch.linalg.svdvals(matrix),
    (matrix * (matrix > 2)).to_sparse_csr() @ matrix.sign().round(),
    matrix.flatten().sort().values,
]
digest.show(*(result.cpu().numpy() for result in results))
