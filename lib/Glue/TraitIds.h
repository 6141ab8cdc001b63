// MLIR tells op traits apart by their C++ names, which GCC and Clang spell differently:
//   Clang: Trait<Empty>        GCC: Trait<mlir::TypeID::get<Trait>()::Empty>
// Unless we spell them as the compiler of libMLIR did, it does not see that attn.yield is a
// terminator. Include this before any other header of MLIR.
#ifndef ATTN_GLUE_TRAITIDS_H
#define ATTN_GLUE_TRAITIDS_H

#include "mlir/Support/TypeID.h"

#include <string>

template <template <typename> class Trait, typename Argument>
class mlir::detail::TypeIDResolver<Trait<Argument>> : public FallbackTypeIDResolver {
public:
  static TypeID resolveTypeID() {
    // The registry keeps a reference to the name.
    static const std::string name = respell(llvm::getTypeName<Trait<Argument>>());
    static TypeID id = registerImplicitTypeID(name);
    return id;
  }

private:
  static std::string respell(StringRef name) {
    if (!name.ends_with("Empty>"))
      return name.str();
    std::string trait = name.split("<mlir::TypeID::get<").first.split("<Empty>").first.str();
    return trait +
           (ATTN_MLIR_BUILT_BY_CLANG ? "<Empty>" : "<mlir::TypeID::get<" + trait + ">()::Empty>");
  }
};

#endif
