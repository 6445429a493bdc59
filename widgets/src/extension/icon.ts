import { LabIcon } from "@jupyterlab/ui-components";

/** Two values that meet in one node. The class lets the theme choose the colour. */
export const graphIcon = new LabIcon({
  name: "autograd-workbench:graph",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="16">
    <g class="jp-icon3" stroke="#616161" stroke-width="2">
      <path d="M7 8l3.4 6.6M17 8l-3.4 6.6"/>
      <circle cx="5.5" cy="5.5" r="3" style="fill: none"/>
      <circle cx="18.5" cy="5.5" r="3" style="fill: none"/>
    </g>
    <rect class="jp-icon3" fill="#616161" x="6" y="14.5" width="12" height="7.5" rx="2"/>
  </svg>`,
});
