# cmake -DROOT=include -DHEADERS=kukri/a.hpp,kukri/b.hpp -DOUTPUT=headers.cpp -P embed_headers.cmake
# Writes the definition of jit::embedded_headers().
string(REPLACE "," ";" HEADERS "${HEADERS}")
set(rows "")
foreach(header IN LISTS HEADERS)
  file(READ ${ROOT}/${header} text)
  string(APPEND rows "{\"${header}\", R\"kukri_header(${text})kukri_header\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"jit/embedded_headers.hpp\"
std::span<const kukri::jit::Header> kukri::jit::embedded_headers() {
static const Header headers[] = {\n${rows}};
return headers;
}\n")
