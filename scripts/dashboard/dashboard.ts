import * as common from "@grafana/grafana-foundation-sdk/common";
import * as grafana from "@grafana/grafana-foundation-sdk/dashboard";
import { DataqueryBuilder } from "@grafana/grafana-foundation-sdk/prometheus";
import { PanelBuilder as StatBuilder } from "@grafana/grafana-foundation-sdk/stat";
import { PanelBuilder as ChartBuilder } from "@grafana/grafana-foundation-sdk/timeseries";
import { type Panel, SECTIONS } from "./panels.ts";

export const DASHBOARD_FILE = new URL("../../helm/headrace/files/dashboard.json", import.meta.url);

const DATASOURCE = { type: "prometheus", uid: "${datasource}" };
const GRID_WIDTH = 24;
/** Jobs that are known to a driver or to the operator: either may go unscraped. */
const JOBS = '__name__=~"headrace_job_progress_ratio|headrace_operator_job_phase"';

export function dashboardJson(): string {
  const dashboard = new grafana.DashboardBuilder("Headrace")
    .uid("headrace-job")
    .description("One StreamingBatchJob, and the operator.")
    .tags(["headrace"])
    .refresh("10s")
    .time({ from: "now-1h", to: "now" })
    .tooltip(grafana.DashboardCursorSync.Crosshair)
    .withVariable(new grafana.DatasourceVariableBuilder("datasource").label("Data source").type("prometheus"))
    .withVariable(variable("namespace", "Namespace", `label_values({${JOBS}}, job_namespace)`))
    .withVariable(variable("job", "Job", `label_values({${JOBS},job_namespace="$namespace"}, job_name)`));

  let id = 0;
  for (const [title, panels] of Object.entries(SECTIONS)) {
    dashboard.withRow(new grafana.RowBuilder(title).id(++id));
    for (const panel of panels) {
      const span = GRID_WIDTH / (panel.stat ? panels.length : Math.min(3, panels.length));
      dashboard.withPanel(build(panel).id(++id).span(span));
    }
  }
  return `${JSON.stringify(dashboard.build(), undefined, 2)}\n`;
}

function variable(name: string, label: string, query: string): grafana.QueryVariableBuilder {
  return new grafana.QueryVariableBuilder(name)
    .label(label)
    .datasource(DATASOURCE)
    .query(query)
    .refresh(grafana.VariableRefresh.OnTimeRangeChanged)
    .sort(grafana.VariableSort.AlphabeticalAsc);
}

function build(panel: Panel): StatBuilder | ChartBuilder {
  const targets = panel.queries.map(({ expr, legend }, index) => {
    const target = new DataqueryBuilder()
      .refId(String.fromCharCode(65 + index))
      .expr(expr)
      .legendFormat(legend);
    // Over a range, every phase that the job has been through would show.
    return panel.stat === "name" ? target.instant() : target.range();
  });
  return (panel.stat ? stat(panel) : chart(panel))
    .title(panel.title)
    .description(panel.description)
    .unit(panel.unit)
    .datasource(DATASOURCE)
    .targets(targets);
}

function stat(panel: Panel): StatBuilder {
  return new StatBuilder()
    .height(4)
    .colorMode(common.BigValueColorMode.None)
    .graphMode(common.BigValueGraphMode.None)
    .textMode(panel.stat === "name" ? common.BigValueTextMode.Name : common.BigValueTextMode.Value)
    .reduceOptions(new common.ReduceDataOptionsBuilder().calcs(["lastNotNull"]));
}

function chart({ stacked }: Panel): ChartBuilder {
  const { Normal, None } = common.StackingMode;
  return new ChartBuilder()
    .height(8)
    .axisSoftMin(0)
    .fillOpacity(stacked ? 50 : 8)
    .showPoints(common.VisibilityMode.Never)
    .stacking(new common.StackingConfigBuilder().mode(stacked ? Normal : None))
    .tooltip(new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi))
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    );
}
