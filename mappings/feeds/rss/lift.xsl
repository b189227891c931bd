<?xml version="1.0" encoding="UTF-8"?>
<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:set="http://exslt.org/sets">
  <xsl:import href="../../common/facts.xsl"/>
  <xsl:import href="../common/article.xsl"/>

  <!--
    For the ids in mapping.toml. key() copies all that it finds, so the first key is asked once for each
    link, and items ask the second, which finds one node.
  -->
  <xsl:key name="items-by-link" match="item" use="link"/>
  <xsl:key name="shared-links" match="/"
      use="set:distinct(descendant::item/link)[key('items-by-link', string())[2]]"/>
</xsl:stylesheet>
