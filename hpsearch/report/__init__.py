"""Pages and Plotly figures from the analysis."""
