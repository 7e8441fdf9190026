// What the server sends. The Go types of the same names say what the fields mean.

type Severity = "" | "warning" | "critical";
type Figure = number | null;

interface Place { host: number; label: string; evidence: string }
interface Finding { id: string; severity: Severity; summary: string; cure: string; where: string; places: Place[] }

interface Host { name: string; severity: Severity }
interface Cell { text: string; odd?: string }
interface PortLine { ports: string; cells: Cell[] }
interface Group { label: string; hosts: number[]; severity: Severity; failure?: string; lines?: PortLine[] }

interface Endpoint { name: string; host: number; severity: Severity; detail: string }
interface Hub { name: string; tier: number; severity: Severity; endpoints?: Endpoint[] }
interface Trunk { ends: [number, number]; severity: Severity; detail: string }
interface Diagram { caption: string; hubs: Hub[]; trunks?: Trunk[] }

interface Overview {
  hosts: Host[];
  answering: number;
  ports: number;
  activePorts: number;
  findings?: Finding[];
  columns?: string[];
  groups: Group[];
  diagrams?: Diagram[];
  unwalked?: string;
  aliases?: string[];
}

interface Series { sent: Figure[]; received: Figure[] }
interface Load { sent: Figure; received: Figure; errors: Figure }
interface Talker extends Series { host: number }
interface Traffic { ages: number[]; span: number; total: Series; now: Load; hosts: Load[]; busiest?: Talker[]; chosen?: Series }

interface Probe { from: number; to: number; transport?: string; latency?: number; bandwidth?: number; failure?: string }
interface Matrix { hosts: string[]; probes?: Probe[] }

interface JobStatus { running: boolean; age: Figure; error?: string }
interface Status {
  interval: number;
  check: JobStatus;
  probe: JobStatus;
  overview: string;
  matrix: string;
  traffic: Traffic;
  trafficError?: string;
}

interface Table { title: string; rows: [string, string][] }
interface Detail { tables?: Table[] }
