// Wheels written in Rust import this function of Windows, which Wine 8.0 lacks.
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T count) {
  return RtlGenRandom(bytes, (ULONG)count);
}
