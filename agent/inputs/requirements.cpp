#include "agent/inputs/requirements.h"

#include "agent/launch/torch.h"

namespace muster::agent {
namespace {

// venv's own --system-site-packages would pass over the packages of a Python that is itself in a virtual environment.
constexpr const char* kInstall = R"(
import glob, os, sys, venv
folder = sys.argv[1]
venv.create(folder, symlinks=True)
with open(glob.glob(folder + "/lib/python*/site-packages")[0] + "/~inherited.pth", "w") as inherited:
    for path in sys.path:
        if path.endswith(("site-packages", "dist-packages")):
            print("import site; site.addsitedir(%r)" % path, file=inherited)
python = folder + "/bin/python"
os.execv(python, [python, "-m", "pip", "install", "--disable-pip-version-check", "--requirement", "requirements.txt"])
)";

}  // namespace

Command installRequirements(const std::filesystem::path& code, const std::filesystem::path& folder,
                            const Environment& environment) {
  return {.argv = {findPython(environment), "-c", kInstall, folder},
          .environment = withoutSecrets(environment),
          .directory = code};
}

void useRequirements(const std::filesystem::path& folder, Environment& environment) {
  prependPath(environment, "PATH", folder / "bin");
  if (environment.contains("PYTHON_EXEC")) environment["PYTHON_EXEC"] = folder / "bin/python";
}

}  // namespace muster::agent
