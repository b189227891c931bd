<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../common/article.xsl"/>

  <!-- For the ids in mapping.toml -->
  <xsl:key name="items-by-link" match="item" use="link"/>
</xsl:stylesheet>
