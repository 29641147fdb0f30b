// An asm statement names its operands one by one, by number. These tables spell them out for each N of wgmma.
#pragma once

// clang-format off

// KUKRI_D<N> applies macros to the numbers of the N / 2 accumulators.
#define KUKRI_D8(first, next) first(0) next(1) next(2) next(3)
#define KUKRI_D16(first, next) KUKRI_D8(first, next) next(4) next(5) next(6) next(7)
#define KUKRI_D24(first, next) KUKRI_D16(first, next) next(8) next(9) next(10) next(11)
#define KUKRI_D32(first, next) KUKRI_D24(first, next) next(12) next(13) next(14) next(15)
#define KUKRI_D40(first, next) KUKRI_D32(first, next) next(16) next(17) next(18) next(19)
#define KUKRI_D48(first, next) KUKRI_D40(first, next) next(20) next(21) next(22) next(23)
#define KUKRI_D56(first, next) KUKRI_D48(first, next) next(24) next(25) next(26) next(27)
#define KUKRI_D64(first, next) KUKRI_D56(first, next) next(28) next(29) next(30) next(31)
#define KUKRI_D72(first, next) KUKRI_D64(first, next) next(32) next(33) next(34) next(35)
#define KUKRI_D80(first, next) KUKRI_D72(first, next) next(36) next(37) next(38) next(39)
#define KUKRI_D88(first, next) KUKRI_D80(first, next) next(40) next(41) next(42) next(43)
#define KUKRI_D96(first, next) KUKRI_D88(first, next) next(44) next(45) next(46) next(47)
#define KUKRI_D104(first, next) KUKRI_D96(first, next) next(48) next(49) next(50) next(51)
#define KUKRI_D112(first, next) KUKRI_D104(first, next) next(52) next(53) next(54) next(55)
#define KUKRI_D120(first, next) KUKRI_D112(first, next) next(56) next(57) next(58) next(59)
#define KUKRI_D128(first, next) KUKRI_D120(first, next) next(60) next(61) next(62) next(63)
#define KUKRI_D136(first, next) KUKRI_D128(first, next) next(64) next(65) next(66) next(67)
#define KUKRI_D144(first, next) KUKRI_D136(first, next) next(68) next(69) next(70) next(71)
#define KUKRI_D152(first, next) KUKRI_D144(first, next) next(72) next(73) next(74) next(75)
#define KUKRI_D160(first, next) KUKRI_D152(first, next) next(76) next(77) next(78) next(79)
#define KUKRI_D168(first, next) KUKRI_D160(first, next) next(80) next(81) next(82) next(83)
#define KUKRI_D176(first, next) KUKRI_D168(first, next) next(84) next(85) next(86) next(87)
#define KUKRI_D184(first, next) KUKRI_D176(first, next) next(88) next(89) next(90) next(91)
#define KUKRI_D192(first, next) KUKRI_D184(first, next) next(92) next(93) next(94) next(95)
#define KUKRI_D200(first, next) KUKRI_D192(first, next) next(96) next(97) next(98) next(99)
#define KUKRI_D208(first, next) KUKRI_D200(first, next) next(100) next(101) next(102) next(103)
#define KUKRI_D216(first, next) KUKRI_D208(first, next) next(104) next(105) next(106) next(107)
#define KUKRI_D224(first, next) KUKRI_D216(first, next) next(108) next(109) next(110) next(111)
#define KUKRI_D232(first, next) KUKRI_D224(first, next) next(112) next(113) next(114) next(115)
#define KUKRI_D240(first, next) KUKRI_D232(first, next) next(116) next(117) next(118) next(119)
#define KUKRI_D248(first, next) KUKRI_D240(first, next) next(120) next(121) next(122) next(123)
#define KUKRI_D256(first, next) KUKRI_D248(first, next) next(124) next(125) next(126) next(127)

// Applies `form` to the accumulators' constraint, each N, and the numbers of the operands after them.
#define KUKRI_EACH_INTEGER_WIDTH(form, kind) \
  form(kind, 8, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14) \
  form(kind, 16, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18) \
  form(kind, 24, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22) \
  form(kind, 32, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26) \
  form(kind, 48, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34) \
  form(kind, 64, 32, 33, 34, 35, 36, 37, 38, 39, 40, 41, 42) \
  form(kind, 80, 40, 41, 42, 43, 44, 45, 46, 47, 48, 49, 50) \
  form(kind, 96, 48, 49, 50, 51, 52, 53, 54, 55, 56, 57, 58) \
  form(kind, 112, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66) \
  form(kind, 128, 64, 65, 66, 67, 68, 69, 70, 71, 72, 73, 74) \
  form(kind, 144, 72, 73, 74, 75, 76, 77, 78, 79, 80, 81, 82) \
  form(kind, 160, 80, 81, 82, 83, 84, 85, 86, 87, 88, 89, 90) \
  form(kind, 176, 88, 89, 90, 91, 92, 93, 94, 95, 96, 97, 98) \
  form(kind, 192, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106) \
  form(kind, 208, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114) \
  form(kind, 224, 112, 113, 114, 115, 116, 117, 118, 119, 120, 121, 122) \
  form(kind, 240, 120, 121, 122, 123, 124, 125, 126, 127, 128, 129, 130) \
  form(kind, 256, 128, 129, 130, 131, 132, 133, 134, 135, 136, 137, 138)
#define KUKRI_EACH_FLOAT_WIDTH(form, kind) \
  KUKRI_EACH_INTEGER_WIDTH(form, kind) \
  form(kind, 40, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30) \
  form(kind, 56, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38) \
  form(kind, 72, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45, 46) \
  form(kind, 88, 44, 45, 46, 47, 48, 49, 50, 51, 52, 53, 54) \
  form(kind, 104, 52, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62) \
  form(kind, 120, 60, 61, 62, 63, 64, 65, 66, 67, 68, 69, 70) \
  form(kind, 136, 68, 69, 70, 71, 72, 73, 74, 75, 76, 77, 78) \
  form(kind, 152, 76, 77, 78, 79, 80, 81, 82, 83, 84, 85, 86) \
  form(kind, 168, 84, 85, 86, 87, 88, 89, 90, 91, 92, 93, 94) \
  form(kind, 184, 92, 93, 94, 95, 96, 97, 98, 99, 100, 101, 102) \
  form(kind, 200, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110) \
  form(kind, 216, 108, 109, 110, 111, 112, 113, 114, 115, 116, 117, 118) \
  form(kind, 232, 116, 117, 118, 119, 120, 121, 122, 123, 124, 125, 126) \
  form(kind, 248, 124, 125, 126, 127, 128, 129, 130, 131, 132, 133, 134)

#define KUKRI_FIRST_NAME(i) "%" #i
#define KUKRI_NEXT_NAME(i) ", %" #i
#define KUKRI_FIRST_FLOAT(i) "+f"(d.values[i])
#define KUKRI_NEXT_FLOAT(i) , "+f"(d.values[i])
#define KUKRI_FIRST_INTEGER(i) "+r"(d.values[i])
#define KUKRI_NEXT_INTEGER(i) , "+r"(d.values[i])

// One width of the instruction, in a function that has T, N, Form, d, b and accumulate. `operands` is the text
// from A to the last register, and the rest are its inputs other than b.
#define KUKRI_WGMMA(kind, n, sparse, depth_at, types_at, tail_at, accumulate_at, operands, ...)            \
  if constexpr (N == n)                                                                                    \
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %" #accumulate_at ", 0; "                                 \
                 "wgmma.mma_async" sparse ".sync.aligned.m64n" #n "k%" #depth_at ".%" #types_at            \
                 " {" KUKRI_D##n(KUKRI_FIRST_NAME, KUKRI_NEXT_NAME) "}, " operands ", p %" #tail_at "; }"  \
                 : KUKRI_D##n(KUKRI_FIRST_##kind, KUKRI_NEXT_##kind)                                       \
                 : "n"(Form::depth), "C"(MmaInput<T>::types), "C"(Form::tail), "r"(uint32_t{accumulate}),  \
                   "l"(b), __VA_ARGS__);

// Form is named up front so that its checks run even when no width matches.
#define KUKRI_EACH_WGMMA(form)                \
  static_assert(Form::depth > 0);             \
  if constexpr (MmaInput<T>::integer) {       \
    KUKRI_EACH_INTEGER_WIDTH(form, INTEGER)   \
  } else {                                    \
    KUKRI_EACH_FLOAT_WIDTH(form, FLOAT)       \
  }

// clang-format on
