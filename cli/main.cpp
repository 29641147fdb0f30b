#include "cli.hpp"

int main(int argc, char** argv) { return kukri::cli::run(argc, argv); }
