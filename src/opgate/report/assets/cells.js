// The cells, and what the findings say of each.
const excludedCells = excluded.flatMap(([backend, op, dtypes]) =>
  dtypes.map((dtype) => ({ backend, op, dtype, state: "excluded", tests: [], input_classes: [] })));
const allCells = [...gate.cells, ...excludedCells];
const cellsByName = new Map(allCells.map((cell) => [nameOf(cell), cell]));
const unprobedOps = new Map(Object.entries(gate.backends).map(([backend, report]) => [backend, new Set(report.unprobed)]));

const allFindings = [...faults.flatMap((fault) => fault.findings), ...gate.findings];
const isNew = (finding) => finding.kind === "new_failure";
const cellsWhere = (holds) => new Set(allFindings.filter(holds).map((finding) => finding.cell));
const blockingCells = cellsWhere((finding) => finding.blocking);
const newlyFaultyCells = cellsWhere(isNew);

const isFaulty = (cell) => cell.state === "failed" || cell.state === "fallback";
const isSuspect = (cell) => !isFaulty(cell) && cell.failing?.length > 0;
const blocks = (cell) => blockingCells.has(nameOf(cell));
const isNewlyFaulty = (cell) => newlyFaultyCells.has(nameOf(cell));

// The findings that say which results a cell lacks. A suite's own session may hold cells of any dtype.
function missingFor(cell) {
  const ofBackend = gate.findings.filter(
    (finding) => finding.verdict === "incomplete" && finding.session?.startsWith(`${cell.backend}_`));
  const isOfADtype = (finding) => allDtypes.includes(finding.session.slice(cell.backend.length + 1));
  return ofBackend.filter((finding) => finding.session === `${cell.backend}_${cell.dtype}` || !isOfADtype(finding));
}

const DTYPES = ["fp64", "fp32", "fp16", "bf16", "fp8_e4m3", "fp8_e5m2", "int64", "int32", "int16", "int8", "uint8", "bool"];
const dtypeRank = (dtype) => (DTYPES.includes(dtype) ? DTYPES.indexOf(dtype) : DTYPES.length);
const dtypesIn = (cells) => [...new Set(cells.map((cell) => cell.dtype))].sort((a, b) => dtypeRank(a) - dtypeRank(b));
const allDtypes = [...new Set([...DTYPES, ...dtypesIn(allCells)])];
