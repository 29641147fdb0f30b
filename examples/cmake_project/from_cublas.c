/* What was cublasGemmEx, in C. The matrices are on the host here, so it also runs without a GPU. */
#include <kukri/kukri.h>
#include <stdio.h>

int main(void) {
  const uint16_t one = 0x3F80, two = 0x4000, three = 0x4040; /* In bf16. */
  const uint16_t a[] = {one, two, three, one}, b[] = {two, one};
  const float alpha = 1, beta = 0;
  float c[2];
  if (kukri_gemm_ex(NULL, KUKRI_OP_N, KUKRI_OP_N, 2, 1, 2, &alpha, a, KUKRI_BF16, 2, b, KUKRI_BF16, 2, &beta,
                    c, KUKRI_FP32, 2) != KUKRI_SUCCESS) {
    fprintf(stderr, "%s\n", kukri_last_error());
    return 1;
  }
  printf("c = (%g, %g)\n", c[0], c[1]);
  return c[0] == 5 && c[1] == 5 ? 0 : 1;
}
