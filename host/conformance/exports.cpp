#include "host/conformance/exports.hpp"

#if __has_include(<elf.h>)
#include <elf.h>
#endif

#include <cstring>
#include <set>

#include "core/data/buffer.hpp"

namespace ferrule::conformance {

std::optional<std::vector<std::string>> exported_symbols([[maybe_unused]] const std::filesystem::path& library) {
#if __has_include(<elf.h>)
  const core::Buffer file = core::Buffer::map(library);
  const auto read = [&]<class Record>(Record record, size_t table, size_t index) {
    std::memcpy(&record, file.slice(table + index * sizeof(Record), sizeof(Record)).data(), sizeof(Record));
    return record;
  };
  const Elf64_Ehdr header = read(Elf64_Ehdr{}, 0, 0);
  const std::set<std::string> from_the_linker{"_init", "_fini", "_edata", "_end", "__bss_start"};
  for (size_t index = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && index < header.e_shnum; ++index) {
    const Elf64_Shdr section = read(Elf64_Shdr{}, header.e_shoff, index);
    if (section.sh_type != SHT_DYNSYM) continue;
    const Elf64_Shdr strings = read(Elf64_Shdr{}, header.e_shoff, section.sh_link);
    std::vector<std::string> names;
    for (size_t entry = 0; entry < section.sh_size / sizeof(Elf64_Sym); ++entry) {
      const Elf64_Sym symbol = read(Elf64_Sym{}, section.sh_offset, entry);
      if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx == SHN_ABS || ELF64_ST_BIND(symbol.st_info) == STB_LOCAL)
        continue;
      const std::string_view rest = file.slice(strings.sh_offset, strings.sh_size).text().substr(symbol.st_name);
      if (std::string name(rest.substr(0, rest.find('\0'))); !from_the_linker.contains(name))
        names.push_back(std::move(name));
    }
    return names;
  }
#endif
  return {};
}

}  // namespace ferrule::conformance
